"""What every runtime does with a network: write it, load it, run it and time it."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from archfront.common.errors import InputError
from archfront.common.files import write_file
from archfront.deploy.backends.blueprint import Blueprint, Precision
from archfront.deploy.backends.graph import Forward
from archfront.deploy.backends.time_networks import Call, noise

if TYPE_CHECKING:
    import torch

TOLERANCE = 1e-3

Files = dict[str, bytes]
"""One network's files, by what follows their common stem, such as `.xml` and `.bin`."""


class Loaded(NamedTuple):
    forward: Forward
    shape: tuple[int, ...]
    """The channels, height and width of the image that it takes."""
    arch: str | None = None
    """Where the file itself says."""


class Backend(ABC):
    """Its module must import without its runtime, which `require` then asks for."""

    format: ClassVar[str]
    """Its name in `export --format`, and that of its extra."""
    suffixes: ClassVar[tuple[str, ...]]
    """Of a network's files. The first is the file that users name."""
    stem: ClassVar[str] = "model"
    """Of an export's files."""
    precisions: ClassVar[tuple[Precision, ...]] = ("float32", "int8")
    """Those that it writes."""
    timed_precisions: ClassVar[tuple[Precision, ...]] = ("float32", "int8")
    """The precisions in which it can be timed."""
    default_provider: ClassVar[str]
    packages: ClassVar[tuple[str, ...]] = ()
    """What its extra installs. The first is the runtime."""
    runner: ClassVar[str | None] = None
    """The module that runs its files without archfront, as `time_networks.py` describes."""
    can_run: ClassVar[bool] = True

    def require(self) -> None:
        for package in self.packages:
            try:
                import_module(package)
            except ImportError as error:
                raise self.missing(f"{package}, which cannot be imported ({error})") from error

    def missing(self, what: str) -> InputError:
        extra = f"the extra archfront[{self.format}]; in archfront's folder: pip install '.[{self.format}]'"
        return InputError(f"{self.format} needs {what}. Install {extra}")

    def version(self) -> str:
        return import_module(self.packages[0]).__version__

    @abstractmethod
    def write(self, spec: Blueprint) -> Files:
        """By the quickest road, since calibration writes hundreds of files."""

    def export(self, spec: Blueprint) -> tuple[Files, str]:
        """By its maker's converter, where that takes the model. With the name of what wrote them."""
        return self.write(spec), "archfront"

    @abstractmethod
    def usage(self, file: str, precision: Precision) -> str:
        """Python that takes `pixels`, one normalised image of height × width × channels, and leaves its `logits`."""

    def benchmark(self, file: str, shape: Sequence[int]) -> str | None:
        """The command by which its maker's own program times a file on one thread."""
        return None

    def interface(self, path: Path, shape: Sequence[int], classes: int) -> dict[str, Any]:
        """A card's `layout`, `input` and `output`."""
        return {
            "layout": "NCHW",
            "input": {"name": "images", "type": "float32", "shape": [1, *shape]},
            "output": {"name": "logits", "shape": [1, classes]},
        }

    def open(self, path: Path) -> Loaded:
        network = self._runner().Network(str(path))
        return Loaded(network, tuple(network.shape[1:]))

    def load(self, files: Files) -> Forward:
        with self.on_disk(files) as path:
            return self.open(path).forward

    def timed_call(self, spec: Blueprint, provider: str, threads: int) -> Call:
        """Return a function that runs the network once on noise, and returns when it has finished."""
        with self.on_disk(self.write(spec)) as path:
            network = self._runner().Network(str(path), provider, threads)
        return network.repeated(noise(network.shape))

    def providers(self) -> list[str]:
        return self._runner().providers()

    def timing(self, threads: int) -> AbstractContextManager[None]:
        """Holds whatever the whole process must be set to while calls are timed."""
        return nullcontext()

    def with_metadata(self, files: Files, **entries: str) -> Files:
        """With metadata inside, where the format has room for any."""
        return files

    @contextmanager
    def on_disk(self, files: Files) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            yield self.save(files, Path(folder, "model"))

    def save(self, files: Files, stem: Path) -> Path:
        for suffix, content in files.items():
            write_file(Path(f"{stem}{suffix}"), content)
        return Path(f"{stem}{self.suffixes[0]}")

    def _runner(self) -> Any:
        return import_module(str(self.runner))


def size_of(files: Files) -> int:
    return sum(map(len, files.values()))


def as_forward(module: "Callable[[torch.Tensor], torch.Tensor]") -> Forward:
    import torch

    return torch.no_grad()(lambda images: module(torch.from_numpy(images)).numpy())


def difference_from_torch(what: str, forward: Forward, module: "torch.nn.Module", shape: Sequence[int]) -> float:
    """The largest difference between logits, as a share of their size. Raises where that is beyond rounding."""
    import torch

    images = torch.randn(1, *shape, generator=torch.Generator().manual_seed(0)).numpy()
    expected = as_forward(module)(images)
    difference = float(np.abs(forward(images) - expected).max() / (np.abs(expected).max() or 1))
    if not difference <= TOLERANCE:
        raise RuntimeError(f"the {what} logits differ from torch's by {difference:.2g} of their size")
    return difference
