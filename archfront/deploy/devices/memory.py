"""The `memory` objective (the peak size of live activations at batch 1), and a process's measured peak memory."""

import subprocess
import sys
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from archfront.deploy import time_networks
from archfront.network.blocks import Block
from archfront.network.layers import Act, Norm
from archfront.network.layout import Genes, Layout


def peak_activations(layout: Layout, genes: Genes) -> NDArray[np.float64]:
    """Return each architecture's peak number of live elements. A tensor is freed after its last reader has run."""
    ids = layout.block_ids(genes)
    count, steps = ids.shape
    sizes = np.array([step.shape.elements for step in layout.steps], dtype=float)
    is_block = np.array([step.kind == "block" for step in layout.steps])
    present = (ids < len(layout.blocks)) | ~is_block
    last_reader = np.tile(np.arange(steps), (count, 1))
    for number, step in enumerate(layout.steps):
        for source in step.inputs:
            last_reader[present[:, number], source] = number
    freed = np.zeros((count, steps))
    np.add.at(freed, (np.arange(count)[:, None], last_reader), present * sizes)
    change = present * sizes - freed
    alive_before = np.cumsum(change, axis=1) - change
    first, later = _block_peaks(layout).T[:, ids]
    inside_block = np.maximum(first, later - freed)
    return (alive_before + np.where(is_block, inside_block, sizes)).max(axis=1)


@lru_cache(maxsize=256)
def _block_peaks(layout: Layout) -> NDArray[np.float64]:
    return layout.per_block(_block_peak)


def _block_peak(block: Block) -> tuple[int, int]:
    """Return the elements that a block holds beside its input: during its first layer, and at most after that.

    Runtimes fold batch norm and activations into the layer before them, so those hold nothing more.
    """
    sizes = [
        (layer.peak_elements(shape), layer.output(shape).elements)
        for position, (layer, shape) in enumerate(block.layers)
        if not (position and isinstance(layer, Norm | Act))
    ] or [(block.output.elements,) * 2]
    return sizes[0][0], max((before + held for (_, before), (held, _) in pairwise(sizes)), default=0)


# ru_maxrss is inherited from the parent on Linux, so the kernel's own high-water mark is read there.
_PEAK_RESIDENT = """
import resource, sys
from pathlib import Path
from time_networks import onnx_run
import onnxruntime

def peak():
    if sys.platform == "linux":
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

before = peak()
onnx_run(sys.argv[1])()
print(peak() - before)
"""


def peak_resident_bytes(onnx_file: Path) -> int | None:
    """Return how much loading and running a file adds to a fresh process's peak memory, or None on Windows."""
    if sys.platform == "win32":
        return None
    script = f"import sys; sys.path.append({str(Path(time_networks.__file__).parent)!r})\n{_PEAK_RESIDENT}"
    return int(subprocess.check_output([sys.executable, "-P", "-c", script, str(onnx_file)]))
