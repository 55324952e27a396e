"""`predict`: a question to answer before the next cell gives it away."""

import uuid
from collections.abc import Mapping
from string import ascii_uppercase

from ..course import sealing
from ..pictures import page
from ..pictures.text import GREEN, RED, panel, prose


def predict(
    question: str,
    options: Mapping[str, str] | None = None,
    *,
    answer: str | None = None,
    sealed: str | None = None,
    veil: bool = True,
) -> "Prediction":
    """`options` maps each choice to the reply that it gets. `answer` is the right one's letter.

    In a learner's copy both are `sealed`, so that a look at the cell gives nothing away. Turn
    `veil` off if the cells that follow do not answer the question.
    """
    if sealed is not None:
        options, answer = sealing.unseal(sealed)
    if not options or len(options) < 2 or not all(options.values()):
        raise ValueError("A prediction needs at least two options, each with its own reply")
    letters = list(ascii_uppercase[: len(options)])
    if answer is None or answer not in letters:
        raise ValueError(f"answer must be one of the letters {', '.join(letters)}, not {answer!r}")
    return Prediction(question, dict(zip(letters, options.items(), strict=True)), answer, veil)


class Prediction:
    def __init__(
        self, question: str, options: dict[str, tuple[str, str]], answer: str, veil: bool = True
    ) -> None:
        self.question, self.options, self.answer, self.veil = question, options, answer, veil

    def reply(self, letter: str) -> str:
        right = letter == self.answer
        verdict = f"{letter} is right." if right else f"Not {letter}."
        return panel(f"<b>{verdict}</b> {prose(self.options[letter][1])}", GREEN if right else RED)

    def _repr_html_(self) -> str:
        text = f"<b>Predict.</b> {prose(self.question)}"
        options = [
            {"label": prose(f"{n}. {option}"), "reply": self.reply(n), "right": n == self.answer}
            for n, (option, _) in self.options.items()
        ]
        folded = "".join(
            "<details><summary>{label}</summary>{reply}</details>".format(**option)
            for option in options
        )
        # The browser remembers the choice under this id, for when the notebook is reopened.
        data = {"id": f"pitfalls-{uuid.uuid4().hex}", "text": text, "options": options}
        return page.control("question", f"<p>{text}</p>{folded}", data | {"veil": self.veil})

    def __repr__(self) -> str:
        choices = (f"{letter}. {option}" for letter, (option, _) in self.options.items())
        return "\n".join([f"Predict. {self.question}", *choices])
