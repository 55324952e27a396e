"""Keep an answer out of sight in a learner's copy. It is an envelope, not a lock."""

import ast
import base64
import json
import re
import textwrap
from typing import Any


def seal(source: str) -> str:
    """A cell with its `predict(question, options, answer=...)` call or its `Case` rewritten."""
    if case := re.search(r"^(\w+) = Case\(", source, re.MULTILINE):
        comment, name = source.partition("\n")[0], case[1]
        return f"{comment}\n{name} = Case.unseal(\n{_envelope([name, source], 4)})\n{name}"
    before, found, rest = source.partition("\npredict(")
    if not found:
        return source
    call = ast.parse(found + rest, mode="eval").body
    assert isinstance(call, ast.Call)
    question, options, answer = map(ast.literal_eval, [*call.args, call.keywords[0].value])
    lines = _envelope([options, answer], 8)
    others = "".join(f"    {ast.unparse(keyword)},\n" for keyword in call.keywords[1:])
    return f"{before}\npredict(\n    {question!r},\n    sealed=(\n{lines}    ),\n{others})"


def _envelope(pair: list[Any], indent: int) -> str:
    sealed = base64.b64encode(json.dumps(pair).encode()).decode()
    return "".join(f'{" " * indent}"{line}"\n' for line in textwrap.wrap(sealed, 80))


def unseal(sealed: str) -> tuple[Any, str]:
    try:
        first, second = json.loads(base64.b64decode(sealed))
    except ValueError:
        raise ValueError(
            "This cell's sealed text has been changed. Undo that, or take a fresh copy of "
            "the lesson as the start page explains."
        ) from None
    return first, second
