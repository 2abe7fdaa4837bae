"""The files that come with every export: a README, the labels, and an example."""

import re
from typing import Any

from archfront.common.amounts import readable
from archfront.deploy.cards import PHOTO, label_names

README, LABELS, EXAMPLE = "README.md", "labels.txt", "example.py"

_EXAMPLE = '''"""Classify one image: python example.py IMAGE"""

import os
import sys

photo = os.path.abspath(sys.argv[1] if sys.argv[1:] else {photo})
os.chdir(os.path.dirname(os.path.abspath(__file__)))

{usage}
'''


def companions(card: dict[str, Any]) -> dict[str, str]:
    """Return the text of each, by its name. The example runs the first file that a runtime takes, if there is one."""
    texts = {LABELS: "".join(f"{name}\n" for name in label_names(card))}
    if first := next(iter(card["by_file"]), None):
        usage = card["by_file"][first]["usage"].replace(f"Image.open({PHOTO})", "Image.open(photo)")
        texts[EXAMPLE] = _EXAMPLE.format(photo=PHOTO, usage=usage if card["classes"] else f"{usage}\nprint(logits)")
    return {README: _readme(card, first)} | texts


def _readme(card: dict[str, Any], example: str | None) -> str:
    steps = card["preprocessing"]
    lines = ["# An image classifier", "", f"Weights: {_text(card['weights'])}."]
    lines += [f"Their licence: {_text(card['license'])}."] if card["license"] else []
    lines += ["", "    " + card["arch"], "", f"`{LABELS}` names its outputs in order, and `card.json` has the rest."]
    if example:
        lines.append(f"`python {EXAMPLE} IMAGE` runs `{example}`, with only numpy, Pillow and that file's runtime.")
    if steps:
        settings = ", ".join(f"{name} {steps[name]}" for name in ("size", "resize", "interpolation", "mean", "std"))
        lines += ["", f"{steps['steps']} The settings are {settings}."]
    if card["by_file"]:
        lines += ["", "| File | Precision | Bytes | Input |", "|---|---|--:|---|"]
    for name, facts in card["by_file"].items():
        given = f"{facts['layout']} {facts['input']['type']} {facts['input']['shape']}"
        lines.append(f"| `{name}` | {facts['precision']} | {facts['bytes']:,} | {_text(given)} |")
    lines += ["", "| Figure | Value | Kind | Source |", "|---|--:|---|---|"]
    for name, figure in card["figures"].items():
        if figure["value"] is not None:
            cells = name, f"{readable(figure['value'])} {figure['unit']}", figure["kind"], figure["source"]
            lines.append(f"| {' | '.join(map(_text, cells))} |")
    return "\n".join(lines) + "\n"


def _text(text: str) -> str:
    """Escape what Markdown would read as markup. An underscore within a word is none."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
