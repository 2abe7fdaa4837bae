"""`Backend`, the interface through which a runtime writes, loads, runs and times a network."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from archfront.common.errors import InputError
from archfront.common.files import write_file
from archfront.common.precision import Precision
from archfront.deploy.graph import Forward
from archfront.deploy.spec import NetworkSpec
from archfront.deploy.time_networks import Call, noise
from archfront.network.layout import Layout

if TYPE_CHECKING:
    import torch

TOLERANCE = 1e-3

Files = dict[str, bytes]
"""One network's files, keyed by the suffix after their common stem, such as `.xml` and `.bin`."""


class LoadedNetwork(NamedTuple):
    """A network file that is ready to run."""

    forward: Forward
    shape: tuple[int, ...]
    """The channels, height and width of its input image."""
    arch: str | None = None
    """The architecture that the file's metadata names, if it has any."""


class Backend(ABC):
    """One runtime's file format, and how its files are run.

    A subclass's module must be importable without the runtime installed; `require` checks for it.
    """

    format: ClassVar[str]
    """The name in `export --format`, which is also the name of the extra that installs the runtime."""
    suffixes: ClassVar[tuple[str, ...]]
    """The suffixes of a network's files. Users name a network by the first."""
    stem: ClassVar[str] = "model"
    """The stem of an exported file's name."""
    precisions: ClassVar[tuple[Precision, ...]] = ("float32", "int8")
    """The precisions that it can write."""
    timed_precisions: ClassVar[tuple[Precision, ...]] = ("float32", "int8")
    """The precisions in which it can be timed."""
    timed_in: ClassVar[str | None] = None
    """Another runtime that runs its files, and whose timings therefore hold for them."""
    default_precision: ClassVar[Precision] = "float32"
    """The precision of a search that names none."""
    float_precision: ClassVar[Precision] = "float32"
    """The precision in which it writes a float network, unless `export` is given one."""
    default_provider: ClassVar[str]
    packages: ClassVar[tuple[str, ...]] = ()
    """The modules that its extra installs. The first is the runtime itself."""
    runner: ClassVar[str | None] = None
    """The module that runs its files without archfront, with the interface that `time_networks.py` describes."""
    can_run: ClassVar[bool] = True
    """Whether its files can be run here, and not only written."""
    gives_logits: ClassVar[bool] = True
    """Whether an app gets a file's logits, and not only probabilities."""
    is_for_microcontrollers: ClassVar[bool] = False
    quicker_runtime: ClassVar[str | None] = None
    """A runtime that runs the same files many times as fast, in which a search scores its baselines."""

    def require(self) -> None:
        """Raise InputError, with installation advice, if the runtime cannot be imported."""
        for package in self.packages:
            try:
                import_module(package)
            except ImportError as error:
                raise self.missing(f"{package}, which cannot be imported ({error})") from error

    def missing(self, what: str) -> InputError:
        """Return the error for a missing package, which says how to install this backend's extra."""
        extra = f"the extra archfront[{self.format}]; in archfront's folder: pip install '.[{self.format}]'"
        return InputError(f"{self.format} needs {what}. Install {extra}")

    def version(self) -> str:
        """Return the version of the runtime's library."""
        return import_module(self.packages[0]).__version__

    def require_layers(self, layouts: Iterable[Layout]) -> None:
        """Raise InputError if any network of these layouts has a layer that the runtime lacks."""
        return

    @abstractmethod
    def write(self, spec: NetworkSpec) -> Files:
        """Serialise a network as fast as possible, without the vendor's converter where that can be avoided.

        Profiling a device writes hundreds of files.
        """

    def export(self, spec: NetworkSpec) -> tuple[Files, str]:
        """Serialise a network for shipping, with the vendor's converter if it can. Also return the writer's name."""
        return self.write(spec), "archfront"

    @abstractmethod
    def usage(self, file: str, precision: Precision) -> str:
        """Return Python code that computes `logits` from the resized `image`, or its normalised `pixels`, HWC."""

    def benchmark(self, file: str, shape: Sequence[int]) -> str | None:
        """Return the shell command with which the vendor's own benchmark times a file on one thread, if it has one."""
        return None

    def interface(self, path: Path, shape: Sequence[int], classes: int) -> dict[str, Any]:
        """Return the `layout`, `input` and `output` entries of a file's card."""
        return {
            "layout": "NCHW",
            "input": {"name": "images", "type": "float32", "shape": [1, *shape]},
            "output": {"name": "logits", "shape": [1, classes]},
        }

    def arena_bytes(self, files: Files) -> int | None:
        """Return the memory in which the files run, if the runtime takes it all as one arena."""
        return None

    def sources(self, files: Files, card: dict[str, Any], labels: Sequence[str]) -> dict[str, str]:
        """Return the source code that an export has beside the files, by name. The card describes these files."""
        return {}

    def open(self, path: Path) -> LoadedNetwork:
        """Load the network file at `path`."""
        network = self._runner().Network(str(path))
        return LoadedNetwork(network, tuple(network.shape[1:]))

    def load(self, files: Files) -> Forward:
        """Return the forward function of files that are in memory."""
        with self.on_disk(files) as path:
            return self.open(path).forward

    def timed_call(self, spec: NetworkSpec, provider: str, threads: int) -> Call:
        """Return a function that runs the network once on noise, and returns when it has finished."""
        with self.on_disk(self.write(spec)) as path:
            network = self._runner().Network(str(path), provider, threads)
        return network.repeated(noise(network.shape))

    def providers(self) -> list[str]:
        """Return the execution providers, or devices, that are available here."""
        return self._runner().providers()

    def timing(self, threads: int) -> AbstractContextManager[None]:
        """Return a context that applies the process-wide settings that timed calls need."""
        return nullcontext()

    def with_metadata(self, files: Files, **entries: str) -> Files:
        """Return the files with `entries` stored as metadata, if the format has room for any."""
        return files

    @contextmanager
    def on_disk(self, files: Files) -> Iterator[Path]:
        """Save the files in a temporary folder, and yield the path of the main one."""
        with tempfile.TemporaryDirectory() as folder:
            yield self.save(files, Path(folder, "model"))

    def save(self, files: Files, stem: Path) -> Path:
        """Save the files under a common stem, and return the path of the main one."""
        for suffix, content in files.items():
            write_file(Path(f"{stem}{suffix}"), content)
        return Path(f"{stem}{self.suffixes[0]}")

    def _runner(self) -> Any:
        return import_module(str(self.runner))


def size_of(files: Files) -> int:
    """Return the total size of a network's files, in bytes."""
    return sum(map(len, files.values()))


def as_forward(module: "Callable[[torch.Tensor], torch.Tensor]") -> Forward:
    """Wrap a torch module as a function of numpy arrays."""
    import torch

    return torch.no_grad()(lambda images: module(torch.from_numpy(images)).numpy())


def difference_from_torch(what: str, forward: Forward, module: "torch.nn.Module", shape: Sequence[int]) -> float:
    """Return the largest difference between a file's logits and a module's, relative to the largest logit.

    Raises RuntimeError if that is more than rounding explains.
    """
    import torch

    images = torch.randn(1, *shape, generator=torch.Generator().manual_seed(0)).numpy()
    expected = as_forward(module)(images)
    difference = float(np.abs(forward(images) - expected).max() / (np.abs(expected).max() or 1))
    if not difference <= TOLERANCE:
        raise RuntimeError(f"the {what} logits differ from torch's by {difference:.2g} of their size")
    return difference
