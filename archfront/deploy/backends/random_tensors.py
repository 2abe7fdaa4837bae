"""Weights for an untrained network, scaled so that its signal neither fades nor swells with depth.

Otherwise its logits would hardly depend on the image, and denormal numbers would slow it. A signal's power, its mean
square, is followed through the layers, and each weighted layer brings it back to about 1.
"""

from math import prod, sqrt

import numpy as np
from numpy.typing import NDArray

from archfront.network import layers
from archfront.network.layers import Shape, pair
from archfront.network.layout import Genes, Layout

# The share of the power that passes. Smooth activations pass more of a stronger signal, up to a half.
PASSED = {"relu": 0.5, "relu6": 0.5, "h_swish": 0.42, "silu": 0.42, "gelu": 0.46}
GATED, MAX_POOLED = 0.27, 1.5


def random_tensors(layout: Layout, genes: Genes, seed: int) -> dict[str, NDArray]:
    drawn, powers = _Drawn(seed), {Layout.image: 1.0}
    for number, kind, inputs, block in layout.wiring(genes):
        power = sum(powers[source] for source in inputs) / (len(inputs) if kind == "concat" else 1)
        for place, (layer, shape) in enumerate(block.layers if block else ()):
            power = drawn.layer(f"blocks.{number}.{place}", layer, shape, power)
        powers[number] = power
    return drawn.tensors


def convolution_name(name: str, layer: layers.Conv, shape: Shape) -> str:
    """Where its sides are padded unequally, a torch module has the padding first."""
    above, below, left, right = layer.padding(shape)
    return name if (above, left) == (below, right) else f"{name}.1"


class _Drawn:
    def __init__(self, seed: int) -> None:
        self.tensors: dict[str, NDArray] = {}
        self._rng = np.random.default_rng(seed)

    def layer(self, name: str, layer: layers.Layer, shape: Shape, power: float) -> float:
        """Draws the layer's tensors, and returns the power of its output."""
        match layer:
            case layers.Conv(channels, kernel, groups=groups):
                sizes = (channels, shape.channels // groups, *pair(kernel))
                self._weight(convolution_name(name, layer, shape), sizes, power * _share_inside(layer, shape))
            case layers.FactorizedReduce(channels):
                for half, count in {"even": channels - channels // 2, "odd": channels // 2}.items():
                    if count:
                        self._weight(f"{name}.{half}", (count, shape.channels, 1, 1), power)
            case layers.Classifier(classes):
                self._weight(f"{name}.1", (classes, shape.elements), power, has_bias=True)
            case layers.SqueezeExcite(squeezed):
                self._weight(f"{name}.gate.1", (squeezed, shape.channels, 1, 1), power, has_bias=True)
                self._weight(f"{name}.gate.3", (shape.channels, squeezed, 1, 1), 1, has_bias=True)
                return GATED * power
            case layers.Norm():
                values = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": power or 1}
                for part, value in values.items():
                    self.tensors[f"{name}.{part}"] = np.full(shape.channels, value, dtype=np.float32)
                self.tensors[f"{name}.num_batches_tracked"] = np.array(0, dtype=np.int64)
            case layers.Act(kind):
                return PASSED[kind] * power
            case layers.Pool("max"):
                return MAX_POOLED * power
            case layers.Zero():
                return 0
            case layers.Module():
                from archfront.deploy.custom_layers import initial_tensors

                self.tensors |= initial_tensors(name, layer, shape, int(self._rng.integers(2**31)))
                return power
            case _:
                return power
        return 1 if power else 0

    def _weight(self, name: str, sizes: tuple[int, ...], power: float, *, has_bias: bool = False) -> None:
        self.tensors[f"{name}.weight"] = self._uniform(sizes, 1 / sqrt(prod(sizes[1:]) * (power or 1)))
        if has_bias:
            self.tensors[f"{name}.bias"] = self._uniform(sizes[:1], 0.01)

    def _uniform(self, sizes: tuple[int, ...], deviation: float) -> NDArray[np.float32]:
        values = self._rng.random(sizes, dtype=np.float32)
        values -= 0.5
        values *= sqrt(12) * deviation
        return values


def _share_inside(layer: layers.Conv, shape: Shape) -> float:
    """Of a kernel's taps, on average. The others fall on padding, as most do on a small image."""
    share = 1.0
    sides = shape[1:], layer.output(shape)[1:], pair(layer.kernel), pair(layer.stride), layer.padding(shape)[::2]
    for size, places, kernel, stride, padding in zip(*sides, strict=True):
        taps = np.add.outer(stride * np.arange(places), layer.dilation * np.arange(kernel)) - padding
        share *= np.count_nonzero((taps >= 0) & (taps < size)) / taps.size
    return share
