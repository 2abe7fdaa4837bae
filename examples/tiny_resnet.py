"""A space of your own: small residual networks. It gets every graph, cost and latency objective for free.

cd examples
archfront search --space tiny_resnet:TinyResNet --budget 500
"""

from dataclasses import dataclass

import archfront
from archfront.layers import Act, Classifier, Conv, GlobalPool, Norm, Op, op

STAGES, BLOCKS = 3, 2


def block(kind: str, channels: int, kernel: int) -> Op:
    if kind == "dense":
        return op(f"conv_{kernel}x{kernel}", Conv(channels, kernel), Norm(), Act())
    depthwise = Conv(channels, kernel, groups=channels), Norm()
    # Each stage of an operation has nodes of its own in the channel graph.
    return Op(f"separable_{kernel}x{kernel}", (depthwise, (Conv(channels), Norm(), Act())))


@dataclass(frozen=True)
class TinyResNet(archfront.Space):
    """The first gene is the width. Each of the others chooses a block, or leaves it out."""

    name = "tiny-resnet"
    shape_genes = (0,)

    classes: int = 10
    resolution: int = 32

    @property
    def choices(self) -> list[list[int]]:
        return [[16, 24, 32], *[[0, 1, 2, 3]] * (STAGES * BLOCKS)]

    def wire(self, width: int) -> archfront.Layout:
        net = archfront.Layout(self.resolution)
        x = net.image
        for stage in range(STAGES):
            channels = width * 2**stage
            x = net.add(op("down", Conv(channels, 3, stride=2), Norm(), Act()), x)
            options = [
                None,
                block("separable", channels, 3),
                block("separable", channels, 5),
                block("dense", channels, 3),
            ]
            for place in range(BLOCKS):
                x = net.sum(x, net.choose(1 + stage * BLOCKS + place, options, x))
        net.add(op("head", GlobalPool(), Classifier(self.classes), in_graph=False), x)
        return net


if __name__ == "__main__":
    result = archfront.search(space=TinyResNet, objectives="graph_score,macs,memory,latency", budget=500, winners=2)
    print(result.winners[["arch", "graph_score", "macs", "latency", "latency_measured"]])
