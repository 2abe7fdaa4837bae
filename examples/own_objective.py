"""An objective of your own is a plain function of a torch module. It is minimised, unless it is in `maximize`.

cd examples
archfront search --space nb201 --objectives graph_score,own_objective:convolutions --budget 60 --winners 0
"""

from torch import nn

import archfront


def convolutions(network: nn.Module) -> int:
    return sum(isinstance(layer, nn.Conv2d) for layer in network.modules())


if __name__ == "__main__":
    result = archfront.search(space="nb201", objectives=["graph_score", convolutions], budget=60, winners=0)
    print(result.front.to_string())
