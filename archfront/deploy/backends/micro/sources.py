"""The C++ sources of an export for microcontrollers: the model as an array, a resolver, and an example."""

import re
from collections.abc import Sequence
from typing import Any

from ai_edge_litert import schema_py_generated as schema
from jinja2 import Environment, PackageLoader, StrictUndefined

BYTES_PER_LINE = 24
_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


def cpp_sources(model: bytes, card: dict[str, Any], labels: Sequence[str]) -> dict[str, str]:
    """Return the text of each source file for a `.tflite` file, by its name."""
    root = schema.Model.GetRootAs(model)
    operators = (_NAMES[root.OperatorCodes(index).BuiltinCode()] for index in range(root.OperatorCodesLength()))
    _, height, width, channels = card["input"]["shape"]
    variables = {
        "rows": [model[start : start + BYTES_PER_LINE] for start in range(0, len(model), BYTES_PER_LINE)],
        "arena_bytes": card["arena_bytes"],
        # DEPTHWISE_CONV_2D is added by AddDepthwiseConv2D, and PADV2 by AddPadV2.
        "operators": [name.title().replace("_", "").replace("Padv2", "PadV2") for name in operators],
        "height": height,
        "width": width,
        "channels": channels,
        "labels": list(map(_string_literal, labels)),
        "steps": card["preprocessing"] or {"mean": [0.0] * channels, "std": [1.0] * channels},
        "known_threshold": card.get("known_threshold"),
    }
    loader = PackageLoader("archfront.deploy.backends.micro")
    templates = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    return {
        name.removesuffix(".txt"): templates.get_template(name).render(variables) for name in loader.list_templates()
    }


def _string_literal(text: str) -> str:
    """Return a C string of a text's UTF-8 bytes. Unlike a hexadecimal escape, an octal one ends after three digits."""
    escaped = re.sub(rb"[^\w ,.()-]", lambda found: b"\\%03o" % found[0][0], text.encode(errors="surrogateescape"))
    return f'"{escaped.decode()}"'
