"""A run's networks as torch modules."""

from dataclasses import replace

from archfront.spaces.network import Network, settle_norms
from archfront.spaces.space import Space
from archfront.store.run import StoredRun
from archfront.training.checkpoints import load_weights


def space_for(run: StoredRun, space: Space, arch: str) -> Space:
    """A network may have been trained on other classes than the search counted with."""
    trained = run.results.trained.get(arch)
    return replace(space, classes=len(trained.classes)) if trained else space


def stored_network(run: StoredRun, space: Space, arch: str) -> Network:
    """With the run's trained weights, if it has them."""
    network = space_for(run, space, arch).module(space.parse(arch), run.settings.seed)
    if arch in run.results.trained:
        load_weights(run.weights_file(arch), network)
    else:
        settle_norms(network, network.input_shape.height)
    return network
