"""`predict`: a question to answer before the next cell gives it away."""

from collections.abc import Mapping
from functools import partial
from string import ascii_uppercase

import ipywidgets

from ..pictures.text import GREEN, RED, panel, prose
from .base import Interactive


def predict(question: str, options: Mapping[str, str], *, answer: str) -> "Prediction":
    """`options` maps each choice to the reply that it gets. `answer` is the right one's letter."""
    letters = list(ascii_uppercase[: len(options)])
    if len(options) < 2 or not all(options.values()):
        raise ValueError("A prediction needs at least two options, each with its own reply")
    if answer not in letters:
        raise ValueError(f"answer must be one of the letters {', '.join(letters)}, not {answer!r}")
    return Prediction(question, dict(zip(letters, options.items(), strict=True)), answer)


class Prediction(Interactive):
    def __init__(self, question: str, options: dict[str, tuple[str, str]], answer: str) -> None:
        self.question, self.options, self.answer = question, options, answer

    def reply(self, letter: str) -> str:
        right = letter == self.answer
        verdict = f"{letter} is right." if right else f"Not {letter}."
        return panel(f"<b>{verdict}</b> {prose(self.options[letter][1])}", GREEN if right else RED)

    def build(self) -> list[ipywidgets.Widget]:
        feedback = ipywidgets.HTML()

        def choose(letter: str, button: ipywidgets.Button) -> None:
            button.icon = "check" if letter == self.answer else "times"
            feedback.value = f'<div role="status">{self.reply(letter)}</div>'

        rows = [ipywidgets.HTML(f"<b>Predict.</b> {prose(self.question)}")]
        for letter, (option, _) in self.options.items():
            label = f"{letter}. {option.replace('`', '')}"
            button = ipywidgets.Button(
                description=label, layout={"width": "auto", "height": "auto"}
            )
            button.on_click(partial(choose, letter))
            rows.append(button.add_class("option"))
        return [*rows, feedback]

    def static(self) -> dict[str, str]:
        choices = {letter: f"{letter}. {option}" for letter, (option, _) in self.options.items()}
        folded = "".join(
            f"<details><summary>{prose(choice)}</summary>{self.reply(letter)}</details>"
            for letter, choice in choices.items()
        )
        return {
            "text/html": f"<p><b>Predict.</b> {prose(self.question)}</p>{folded}",
            "text/plain": "\n".join([f"Predict. {self.question}", *choices.values()]),
        }
