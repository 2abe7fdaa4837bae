"""What every runtime does with a network: write it, load it, run it and time it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

from archfront.backends.blueprint import Blueprint
from archfront.backends.runtime import Precision, Runtime
from archfront.backends.time_networks import Call
from archfront.common.deferred import deferred

if TYPE_CHECKING:
    import torch
else:
    torch = deferred("torch")

TOLERANCE = 1e-3

Pixels = NDArray[np.float32]
Forward = Callable[[Pixels], NDArray[np.float32]]
"""From one NCHW image to its logits."""


class Backend(ABC):
    """A `shape` is one image's channels, height and width."""

    format: ClassVar[str]
    """Its name in `export --format`."""
    files: ClassVar[dict[Precision, str]]
    """The precisions that it writes, each with the name of an export's file."""
    default_provider: ClassVar[str]

    @abstractmethod
    def write(
        self,
        module: "torch.nn.Module",
        shape: Sequence[int],
        precision: Precision = "float32",
        images: Iterable[Pixels] = (),
    ) -> bytes:
        """The file for one image at a time. int8 takes the ranges of its activations from `images`."""

    @abstractmethod
    def load(self, content: bytes) -> Forward: ...

    @abstractmethod
    def timed_call(self, blueprint: Blueprint, runtime: Runtime) -> Call:
        """A function that runs the network once, and returns when it has finished."""

    def timing(self, runtime: Runtime) -> AbstractContextManager[None]:
        """Holds whatever the whole process must be set to while calls are timed."""
        return nullcontext()

    def labelled(self, content: bytes, **entries: str) -> bytes:
        """With metadata inside the file, where its format has room for any."""
        return content

    def checked(self, module: "torch.nn.Module", shape: Sequence[int]) -> tuple[bytes, float]:
        """The float32 file, and its `difference_from_torch`."""
        content = self.write(module, shape)
        return content, difference_from_torch(self.format, self.load(content), module, shape)


def as_forward(module: "Callable[[torch.Tensor], torch.Tensor]") -> Forward:
    return torch.no_grad()(lambda images: module(torch.from_numpy(images)).numpy())


def difference_from_torch(what: str, forward: Forward, module: "torch.nn.Module", shape: Sequence[int]) -> float:
    """The largest difference between logits, as a share of their size. Raises where that is beyond rounding."""
    images = torch.randn(1, *shape, generator=torch.Generator().manual_seed(0)).numpy()
    expected = as_forward(module)(images)
    difference = float(np.abs(forward(images) - expected).max() / (np.abs(expected).max() or 1))
    if not difference <= TOLERANCE:
        raise RuntimeError(f"the {what} logits differ from torch's by {difference:.2g} of their size")
    return difference
