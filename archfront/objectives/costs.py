"""Cost objectives that are counted from a layout: MACs, parameters and bytes. Each one's `trust` text defines it."""

import numpy as np

from archfront.deploy.backends.catalogue import every_backend
from archfront.deploy.devices.flash import flash_bytes
from archfront.deploy.devices.memory import peak_activations
from archfront.deploy.devices.ram import arena_bytes, micro_arena_bytes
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
    planned, trust = arena_bytes, "The arena for input, activations and scratch in {}, planned as LiteRT plans it."
    if context.runtime and every_backend()[context.runtime].is_for_microcontrollers:
        planned = micro_arena_bytes
        trust = "The whole arena of LiteRT for Microcontrollers in {}, with its reference kernels on 64 bits."

    def arenas(layout: Layout, genes: Genes) -> Values:
        return np.array([planned(layout, row, BYTES[context.precision]) for row in genes], dtype=float)

    info = _predicted_bytes(name, trust.format(context.precision))
    return Objective(info, lambda genes: context.space.by_layout(arenas, genes))


def _predicted_bytes(name: str, trust: str) -> ObjectiveInfo:
    return ObjectiveInfo(name=name, kind="predicted", trust=trust, unit="bytes", whole=True)


def _exact_count(name: str, trust: str, unit: str = "") -> ObjectiveInfo:
    return ObjectiveInfo(name=name, kind="exact", trust=trust, unit=unit, whole=True)
