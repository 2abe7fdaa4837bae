"""Check the shipped edge statistics. Run this file to regenerate them after a built-in space gains a stage."""

import json
from itertools import product

import pytest

from archfront.nasgraph.edge_statistics import SHIPPED, estimate
from archfront.nasgraph.stages import smallest_equivalent
from archfront.network.blocks import signature
from archfront.spaces.catalogue import SPACES
from archfront.spaces.ofa import WIDTHS, Ofa
from archfront.spaces.space import SurrogateSize

CELL_SPACES = ("darts", "nb201", "transnas", "nds-darts", "nds-enas", "nds-amoeba", "nds-pnas", "nds-nasnet")


def needed_probes():
    stages = set()
    for space in [Ofa(widths=WIDTHS), *(SPACES[name]() for name in CELL_SPACES)]:
        converted = space.surrogate(SurrogateSize())
        for values in product(*(set(converted.choices[gene]) for gene in converted.shape_genes)):
            stages |= {stage for block in converted.wire(*values).blocks if block.op.in_graph for stage in block.stages}
    probes = (smallest_equivalent(*stage, threshold=0) for stage in stages)
    return {signature(*probe): probe for probe in probes}


@pytest.mark.parametrize("every", [25, pytest.param(1, marks=pytest.mark.slow)])
def test_the_shipped_statistics_match_probing(every):
    shipped, probes = json.loads(SHIPPED.read_bytes()), needed_probes()
    assert list(shipped) == sorted(probes)
    for key in list(shipped)[::every]:
        # On another kind of processor, rounding may turn a few of the 100,000 edges.
        assert shipped[key] == pytest.approx(estimate(*probes[key], threshold=0), rel=1e-3), key


if __name__ == "__main__":
    rows = [f'"{key}": {json.dumps(estimate(*probe, threshold=0))}' for key, probe in sorted(needed_probes().items())]
    SHIPPED.write_text("{\n" + ",\n".join(rows) + "\n}\n")
