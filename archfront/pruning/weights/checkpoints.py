"""Keep each cut that has been fitted until its run has stored it, so that an interruption discards none."""

from collections.abc import Sequence
from pathlib import Path

from archfront.pruning.cuts import Cut
from archfront.pruning.weights.finishing import Fitted
from archfront.pruning.weights.pieces import Chain, on_device, with_pieces
from archfront.training.checkpoints import load_checkpoint, save_checkpoint
from archfront.training.ranks import device
from archfront.training.ridge import Head


def save_fitted(path: Path, versions: Sequence[Fitted]) -> None:
    states = [{"tensors": _tensors(each.chain), "head": list(each.head), "updates": each.updates} for each in versions]
    save_checkpoint(path, {"versions": states})


def load_fitted(path: Path, cut: Cut, frozen: Chain) -> list[Fitted]:
    """`frozen` gives the layers, and the file their tensors."""
    return [
        Fitted(
            cut,
            _with_tensors(frozen, state["tensors"]),
            Head(*(tensor.to(device()) for tensor in state["head"])),
            state["updates"],
        )
        for state in load_checkpoint(path)["versions"]
    ]


def _tensors(chain: Chain) -> list:
    pieces = (piece for unit in chain if unit for piece in (*(unit.shortcut or ()), *unit.inner, *unit.projection))
    return [piece.tensors for piece in pieces]


def _with_tensors(chain: Chain, tensors: list) -> Chain:
    given = iter(tensors)
    return [unit and with_pieces(unit, lambda piece: on_device(piece._replace(tensors=next(given)))) for unit in chain]
