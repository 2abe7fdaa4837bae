"""A run's networks, with their trained weights where it has them."""

from dataclasses import replace

import numpy as np

from archfront.deploy.backends.blueprint import Blueprint, untrained
from archfront.network import module as network
from archfront.spaces.space import Space
from archfront.store.run import StoredRun
from archfront.training.weight_files import read_tensors


def space_for(run: StoredRun, space: Space, arch: str) -> Space:
    """A network may have been trained on other classes than the search counted with."""
    trained = run.results.trained.get(arch)
    return replace(space, classes=len(trained.classes)) if trained else space


def stored_blueprint(run: StoredRun, space: Space, arch: str) -> Blueprint:
    genes = np.array(space.parse(arch))
    blueprint = untrained(space_for(run, space, arch).layout(genes), genes, run.settings.seed)
    if arch not in run.results.trained:
        return blueprint
    return blueprint._replace(tensors=read_tensors(run.weights_file(arch), like=blueprint.tensors))


def stored_network(run: StoredRun, space: Space, arch: str) -> "network.Network":
    return stored_blueprint(run, space, arch).module()
