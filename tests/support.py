"""What several test files need."""

import io
import re
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import typer
from PIL import Image, ImageDraw

from archfront import InputError
from archfront.cli.application import app
from archfront.deploy.backends.catalogue import find_backend

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "tests" / "samples"
COMMAND = [sys.executable, "-m", "archfront"]

QUICK = "search --space nb201 --objectives avg_deg,macs,params --budget 200 --population 20 --winners 0"
CELL = "|nor_conv_3x3~0|+|none~0|nor_conv_1x1~1|+|skip_connect~0|avg_pool_3x3~1|nor_conv_3x3~2|"
DARTS_V2 = (
    "Genotype(normal=[('sep_conv_3x3', 0), ('sep_conv_3x3', 1), ('sep_conv_3x3', 0), ('sep_conv_3x3', 1), "
    "('sep_conv_3x3', 1), ('skip_connect', 0), ('skip_connect', 0), ('dil_conv_3x3', 2)], normal_concat=[2, 3, 4, 5], "
    "reduce=[('max_pool_3x3', 0), ('max_pool_3x3', 1), ('skip_connect', 2), ('max_pool_3x3', 1), ('max_pool_3x3', 0), "
    "('skip_connect', 2), ('skip_connect', 2), ('max_pool_3x3', 1)], reduce_concat=range(2, 6))"
)


class Finished(NamedTuple):
    out: str
    err: str

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out))


@cache
def flags_by_command():
    commands = typer.main.get_command(app).commands
    return {
        name: {"--help", *(flag for each in command.params for flag in (*each.opts, *each.secondary_opts))}
        for name, command in commands.items()
    }


def foreign_flags(messages, arguments):
    """The flags that messages name and that their command lacks. One that is spelled out in them has its own."""
    known, found = flags_by_command(), set()
    own = known.get(arguments[0].replace("-", "_") if arguments else "", {"--help", "--version"})
    command_line = re.compile(rf"archfront ({'|'.join(known)})\b([^`\n]*)")
    parts = [
        (own, command_line.sub("", messages)),
        *((known[name], rest) for name, rest in command_line.findall(messages)),
    ]
    for flags, text in parts:
        found |= set(re.findall(r"(?<![\w/-])--[a-z][a-z0-9-]*", text)) - flags
    return found - {argument.partition("=")[0] for argument in arguments}


def uniform_subnet(ks=3, e=3, d=2, r=160, w=1.0):
    return str({"ks": [ks] * 20, "e": [e] * 20, "d": [d] * 5, "r": r, "w": w})


def installed(runtime):
    """Its back end. Without its extra the test is skipped."""
    try:
        return find_backend(runtime)
    except InputError as error:
        pytest.skip(str(error))


def saved(name, text):
    Path(name).write_text(text, encoding="utf-8", newline="")
    return Path(name)


def read(path):
    return pd.read_csv(path)


def process(arguments, **options):
    return subprocess.run([*COMMAND, *arguments.split()], capture_output=True, text=True, timeout=300, **options)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"}


def non_dominated_rows(costs):
    """By the definition."""
    costs = np.asarray(costs, dtype=float)
    return [row for row, own in enumerate(costs) if not ((costs <= own).all(axis=1) & (costs < own).any(axis=1)).any()]


def write_images(folder, classes, count, size=32, seed=0):
    rng = np.random.default_rng(seed)
    for label, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            pixels = rng.integers(120, size=(size, size, 3)) + 120 * np.eye(3)[label % 3]
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{number}.png")
    return folder


def write_drawings(folder, draw, classes, count, size=(64, 64), seed=0):
    """`draw(pen, name, x, y)` puts a class's light mark on dark noise, about the point x, y."""
    rng = np.random.default_rng(seed)
    for name in classes:
        (Path(folder) / name).mkdir(parents=True)
        for number in range(count):
            image = Image.fromarray(rng.integers(70, size=(*size[::-1], 3), dtype=np.uint8))
            draw(ImageDraw.Draw(image), name, *(np.array(size) / 2 + rng.uniform(-4, 4, 2)))
            image.save(Path(folder, name, f"{number}.png"))
    return Path(folder)


def arrow(pen, name, x, y):
    dx, dy = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}[name]
    corners = [(20 * dx, 20 * dy), (-16 * dx + 16 * dy, -16 * dy + 16 * dx), (-16 * dx - 16 * dy, -16 * dy - 16 * dx)]
    pen.polygon([(x + a, y + b) for a, b in corners], fill="white")
