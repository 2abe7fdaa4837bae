"""MACs, parameters and memory: counted, and exact."""

from archfront.backends.runtime import BYTES
from archfront.devices.memory import peak_activations
from archfront.objectives.objective import About, Context, Objective, Values
from archfront.spaces.layout import Genes


def macs(name: str, context: Context) -> Objective:
    trust = "Multiply-accumulates of convolutions and linear layers, for one image. The field calls them FLOPs."
    return Objective(_count(name, trust), context.space.summed(lambda block: block.macs))


def params(name: str, context: Context) -> Objective:
    trust = "Trainable parameters, without an auxiliary head."
    return Objective(_count(name, trust), context.space.summed(lambda block: block.params))


def memory(name: str, context: Context) -> Objective:
    weights = context.space.summed(lambda block: block.params)

    def values(genes: Genes) -> Values:
        return BYTES[context.precision] * (weights(genes) + context.space.by_layout(peak_activations, genes))

    trust = f"Weights plus peak activations at batch 1, in {context.precision}. A runtime needs more for itself."
    return Objective(_count(name, trust, unit="bytes"), values)


def _count(name: str, trust: str, unit: str = "") -> About:
    return About(name=name, kind="exact", trust=trust, unit=unit, whole=True)
