"""Cost objectives that are counted from a layout: MACs, parameters and bytes. Each one's `trust` text defines it."""

import numpy as np

from archfront.deploy.devices.flash import flash_bytes
from archfront.deploy.devices.memory import peak_activations
from archfront.deploy.devices.ram import arena_bytes
from archfront.deploy.runtime import BYTES
from archfront.network.layout import Genes, Layout
from archfront.objectives.objective import Context, Objective, ObjectiveInfo, Values


def macs(name: str, context: Context) -> Objective:
    """Build the objective that counts multiply-accumulates."""
    trust = "Multiply-accumulates of convolutions, linear layers and attention for one image, often called FLOPs."
    return Objective(_exact_count(name, trust), context.space.summed(lambda block: block.macs))


def params(name: str, context: Context) -> Objective:
    """Build the objective that counts parameters."""
    trust = "Trainable parameters, without an auxiliary head."
    return Objective(_exact_count(name, trust), context.space.summed(lambda block: block.params))


def memory(name: str, context: Context) -> Objective:
    """Build the objective that adds the bytes of the weights and of the peak activations."""
    weights = context.space.summed(lambda block: block.params)

    def values(genes: Genes) -> Values:
        return BYTES[context.precision] * (weights(genes) + context.space.by_layout(peak_activations, genes))

    trust = f"Weights plus peak activations at batch 1, in {context.precision}. A runtime needs more for itself."
    return Objective(_exact_count(name, trust, unit="bytes"), values)


def flash(name: str, context: Context) -> Objective:
    """Build the objective that estimates the size of the network's file."""
    trust = f"The weights in {context.precision}, with their scales and the graph: about the size of a LiteRT file."
    return Objective(
        _predicted_bytes(name, trust), context.space.summed(lambda block: flash_bytes(block, context.precision))
    )


def ram(name: str, context: Context) -> Objective:
    """Build the objective that estimates the size of the tensor arena."""

    def arenas(layout: Layout, genes: Genes) -> Values:
        return np.array([arena_bytes(layout, row, BYTES[context.precision]) for row in genes], dtype=float)

    trust = f"The arena for input, activations and scratch in {context.precision}, planned as LiteRT plans it."
    return Objective(_predicted_bytes(name, trust), lambda genes: context.space.by_layout(arenas, genes))


def _predicted_bytes(name: str, trust: str) -> ObjectiveInfo:
    return ObjectiveInfo(name=name, kind="predicted", trust=trust, unit="bytes", whole=True)


def _exact_count(name: str, trust: str, unit: str = "") -> ObjectiveInfo:
    return ObjectiveInfo(name=name, kind="exact", trust=trust, unit=unit, whole=True)
