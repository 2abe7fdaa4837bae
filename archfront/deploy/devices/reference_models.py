"""Well-known mobile networks, layer for layer as timm builds them, and their timings, for comparison with a front."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from archfront.common.cache import cached_values
from archfront.deploy.devices.measure import time_with_retries
from archfront.deploy.devices.profile import NOISY_SPREAD
from archfront.deploy.onnx_graph import count_file, graph_as_onnx
from archfront.deploy.runtime import Runtime
from archfront.deploy.spec import untrained
from archfront.deploy.time_networks import Stopwatch, Timing, TimingRounds
from archfront.network.blocks import Stage, op
from archfront.network.layers import Act, Classifier, Conv, GlobalPool, Layer, Norm, SqueezeExcite
from archfront.network.layout import Layout
from archfront.spaces.ofa import divisible

SIZE, CLASSES = 224, 1000
ROUNDS = TimingRounds(min_rounds=7, max_rounds=13)

RELU, RELU6, SWISH, SILU = Act(), Act("relu6"), Act("h_swish"), Act("silu")


def _hard_gate(inputs: int, middle: int) -> SqueezeExcite:
    return SqueezeExcite(divisible(middle / 4))


def _soft_gate(inputs: int, middle: int) -> SqueezeExcite:
    return SqueezeExcite(inputs // 4, "silu", "sigmoid")


class Bottlenecks(NamedTuple):
    """A stage of inverted bottleneck blocks. Only the first has the stride."""

    repeats: int
    expansion: float
    kernel: int
    stride: int
    channels: int
    act: Act
    gate: Callable[[int, int], SqueezeExcite] | None = None

    def layers(self, inputs: int, stride: int) -> Stage:
        middle = divisible(inputs * self.expansion)
        expand = (Conv(middle), Norm(), self.act) if middle != inputs else ()
        depthwise = Conv(middle, self.kernel, stride, groups=middle), Norm(), self.act
        excite = (self.gate(inputs, middle),) if self.gate else ()
        return *expand, *depthwise, *excite, Conv(self.channels), Norm()


class ReferenceModel(NamedTuple):
    """A published network's structure and accuracy."""

    published_top1: float
    """The top-1 accuracy on ImageNet at 224 px, from timm's table of results."""
    stem: tuple[int, Act]
    body: list[Bottlenecks]
    head: tuple[Layer, ...]
    omitted_params: int = 0
    """The number of biases in convolutions without a norm, which `Conv` does not have."""

    def layout(self) -> Layout:
        net, (channels, act) = Layout(SIZE), self.stem
        x = net.add(op("stem", Conv(channels, 3, 2), Norm(), act), net.image)
        for blocks in self.body:
            for stride in [blocks.stride, *[1] * (blocks.repeats - 1)]:
                y = net.add(op("bottleneck", *blocks.layers(net.channels(x), stride)), x)
                x = net.sum(x, y) if net.steps[x].shape == net.steps[y].shape else y
        net.add(op("head", *self.head, Classifier(CLASSES)), x)
        return net


REFERENCE_MODELS = {
    "mobilenetv2_100": ReferenceModel(
        published_top1=72.978,
        stem=(32, RELU6),
        body=[
            Bottlenecks(1, 1, 3, 1, 16, RELU6),
            Bottlenecks(2, 6, 3, 2, 24, RELU6),
            Bottlenecks(3, 6, 3, 2, 32, RELU6),
            Bottlenecks(4, 6, 3, 2, 64, RELU6),
            Bottlenecks(3, 6, 3, 1, 96, RELU6),
            Bottlenecks(3, 6, 3, 2, 160, RELU6),
            Bottlenecks(1, 6, 3, 1, 320, RELU6),
        ],
        head=(Conv(1280), Norm(), RELU6, GlobalPool()),
    ),
    "mobilenetv3_large_100": ReferenceModel(
        published_top1=75.766,
        stem=(16, SWISH),
        body=[
            Bottlenecks(1, 1, 3, 1, 16, RELU),
            Bottlenecks(1, 4, 3, 2, 24, RELU),
            Bottlenecks(1, 3, 3, 1, 24, RELU),
            Bottlenecks(3, 3, 5, 2, 40, RELU, _hard_gate),
            Bottlenecks(1, 6, 3, 2, 80, SWISH),
            Bottlenecks(1, 2.5, 3, 1, 80, SWISH),
            Bottlenecks(2, 2.3, 3, 1, 80, SWISH),
            Bottlenecks(2, 6, 3, 1, 112, SWISH, _hard_gate),
            Bottlenecks(3, 6, 5, 2, 160, SWISH, _hard_gate),
        ],
        head=(Conv(960), Norm(), SWISH, GlobalPool(), Conv(1280), SWISH),
        omitted_params=1280,
    ),
    "efficientnet_b0": ReferenceModel(
        published_top1=77.698,
        stem=(32, SILU),
        body=[
            Bottlenecks(1, 1, 3, 1, 16, SILU, _soft_gate),
            Bottlenecks(2, 6, 3, 2, 24, SILU, _soft_gate),
            Bottlenecks(2, 6, 5, 2, 40, SILU, _soft_gate),
            Bottlenecks(3, 6, 3, 2, 80, SILU, _soft_gate),
            Bottlenecks(3, 6, 5, 1, 112, SILU, _soft_gate),
            Bottlenecks(4, 6, 5, 2, 192, SILU, _soft_gate),
            Bottlenecks(1, 6, 3, 1, 320, SILU, _soft_gate),
        ],
        head=(Conv(1280), Norm(), SILU, GlobalPool()),
    ),
}


def timed_reference_models(watch: Stopwatch, runtime: Runtime) -> dict[str, tuple[int, int, Timing]]:
    """Return each reference model's MACs, parameters and timing. A steady timing is cached for this machine.

    The cache holds times as multiples of the stopwatch's reference call, so they are on the scale of whatever else
    `watch` has timed.
    """
    measured = cache(lambda: _measure(watch, runtime))
    file = f"baselines-2-{runtime.fingerprint()}"
    known = cached_values(file, REFERENCE_MODELS, lambda name: measured()[name], lambda row: row[-1] <= NOISY_SPREAD)
    return {
        name: (int(macs), int(params), Timing(relative_time * watch.reference_ms, spread))
        for name, (macs, params, relative_time, spread) in known.items()
    }


def _measure(watch: Stopwatch, runtime: Runtime) -> dict[str, list[float]]:
    counts, calls = [], []
    for model in REFERENCE_MODELS.values():
        spec = untrained(model.layout())
        macs, params = count_file(graph_as_onnx(spec.graph))
        counts.append((macs, params + model.omitted_params))
        calls.append(runtime.timed_call(spec))
    with runtime.timing():
        timings = time_with_retries(watch, calls, ROUNDS)
    return {
        name: [*count, timing.milliseconds / watch.reference_ms, timing.spread]
        for name, count, timing in zip(REFERENCE_MODELS, counts, timings, strict=True)
    }
