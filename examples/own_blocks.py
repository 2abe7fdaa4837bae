"""A space of your own torch modules. Their shapes, costs and latency come from tracing them.

cd examples
archfront search --space own_blocks:Mixers --budget 200
"""

from dataclasses import dataclass

import torch
from torch import nn

import archfront
from archfront.layers import Classifier, Conv, GlobalPool, Module, Norm, op

DEPTH, WIDTH = 4, 32


class Gated(nn.Module):
    def __init__(self, channels: int, kernel: int) -> None:
        super().__init__()
        self.widen = nn.Conv2d(channels, 2 * channels, 1)
        self.mix = nn.Conv2d(channels, channels, kernel, padding="same", groups=channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        values, gates = self.widen(x).chunk(2, dim=1)
        return self.mix(values) * gates.sigmoid()


class SelfAttention(nn.Module):
    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(channels, heads, batch_first=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        tokens = x.flatten(2).transpose(1, 2)
        return self.attention(tokens, tokens, tokens, need_weights=False)[0].transpose(1, 2).reshape(x.shape)


@dataclass(frozen=True)
class Mixers(archfront.Space):
    name = "mixers"
    choices = (range(4),) * DEPTH

    classes: int = 10
    resolution: int = 32

    def wire(self) -> archfront.Layout:
        options = [
            None,
            op("gated_3", Norm(), Module(Gated, WIDTH, 3)),
            op("gated_7", Norm(), Module(Gated, WIDTH, kernel=7)),
            op("attention", Norm(), Module(SelfAttention, WIDTH, heads=2)),
        ]
        net = archfront.Layout(self.resolution)
        x = net.add(op("stem", Conv(WIDTH, 5, stride=4)), net.image)
        for gene in range(DEPTH):
            x = net.sum(x, net.choose(gene, options, x))
        x = net.add(op("output"), x)
        net.add(op("head", GlobalPool(), Classifier(self.classes), in_graph=False), x)
        return net


if __name__ == "__main__":
    result = archfront.search(space=Mixers, objectives="graph_score,macs,latency", budget=200, winners=2)
    print(result.winners[["arch", "graph_score", "macs", "macs_counted", "latency", "latency_measured"]])
