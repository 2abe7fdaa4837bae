"""Quantise a trained network on unlabelled images, layer by layer. Each makes up for the rounding before it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from archfront.common.errors import InputError
from archfront.datasets.images import Data
from archfront.datasets.preprocessing import Preprocessing, fitted, normalised
from archfront.deploy.backends.graph import Forward, Graph, Node, Pixels
from archfront.deploy.backends.onnx_graph import graph_as_onnx
from archfront.deploy.backends.time_networks import open_session
from archfront.deploy.int8.form import grid_over, integer_form, with_int8_weight
from archfront.deploy.int8.ranges import VARIANCE_FLOOR, evened_and_ranged, pixel_rows
from archfront.deploy.int8.simulation import clamped, last_readers, rounded, unclamped

MAX_IMAGES, MAX_PIXELS = 1000, 25_000_000
"""Limits on the whole calibration sample."""
LAYER_PIXELS = 1_600_000
"""Of the images that every layer is corrected on. All their activations at a layer are held at once."""
FEWEST_IMAGES, MOST_IMAGES = 32, 160
FITTED_ROWS = 8000
# The pull towards the trained weights, as so many images' evidence for each input channel.
LAYER_PULL, HEAD_PULL = 2.0, 0.3

Loader = Callable[[Graph], Forward]


def calibration_images(data: Data, preprocessing: Preprocessing) -> Pixels:
    """Return a seeded sample of a data set's calibration images, prepared as `predict` prepares them."""
    _, height, width = preprocessing.shape
    sample = data.calibration.sample(min(MAX_IMAGES, MAX_PIXELS // (height * width)), data.seed)
    images = [fitted(sample.open(row), preprocessing) for row in range(len(sample))]
    return normalised(np.stack(images), preprocessing)


@torch.no_grad()
def calibrated(graph: Graph, images: Pixels) -> Graph:
    """`images` are NCHW, in a random order. The first correct the layers, and all of them the classifier."""
    count = int(np.clip(LAYER_PIXELS // images[0, 0].size, FEWEST_IMAGES, MOST_IMAGES))
    first = torch.from_numpy(images[:count]).contiguous(memory_format=torch.channels_last)
    ranged = evened_and_ranged(integer_form(graph), first)
    return with_refitted_head(graph, _corrected(ranged, first), images, _in_onnx_runtime)


def with_refitted_head(graph: Graph, quantised: Graph, images: Pixels, load: Loader) -> Graph:
    """On the features that the runtime behind `load` really computes."""
    if graph[-1].kind != "dense":
        return quantised
    exact, rough = _features(graph, images, _in_onnx_runtime), _features(quantised, images, load)
    return [*quantised[:-1], _refitted_head(graph[-1], quantised, exact, rough)]


def _corrected(graph: Graph, images: Tensor) -> Graph:
    """The float network and the quantised one are run side by side."""
    exact, rough, last = {0: images}, {0: rounded(images.clone(), graph[0].grid)}, last_readers(graph)
    quantised = graph[:1]
    for place, node in enumerate(graph[1:], start=1):
        wanted, entering = unclamped(node, [exact[at] for at in node.inputs]), [rough[at] for at in node.inputs]
        if node.weight is not None:
            if (node.kernel, node.stride, node.groups) == ((1, 1), (1, 1), 1):
                rows = (pixel_rows(each, FITTED_ROWS) for each in (entering[0], wanted))
                weight = _regressed(torch.from_numpy(node.weight).flatten(1), *rows, pull=LAYER_PULL)
                node = replace(node, weight=weight.numpy().reshape(node.weight.shape))
            node = with_int8_weight(node, graph[node.inputs[0]].grid)
        found = unclamped(node, entering)
        if node.weight is not None:
            shift = wanted.mean(dim=(0, 2, 3)) - found.mean(dim=(0, 2, 3))
            node, found = replace(node, bias=node.bias + shift.numpy()), found.add_(shift[:, None, None])
        quantised.append(node)
        exact[place], rough[place] = clamped(node, wanted), rounded(clamped(node, found), node.grid)
        for source in {source for source in node.inputs if last[source] == place}:
            del exact[source], rough[source]
    return quantised


def _regressed(weight: Tensor, inputs: Tensor, wanted: Tensor, *, pull: float) -> Tensor:
    """Ridge regression of `wanted` on `inputs`, which shrinks towards `weight` and not towards zero."""
    inputs, wanted = inputs - inputs.mean(dim=0), wanted - wanted.mean(dim=0)
    products = (inputs.T @ inputs).double()
    sizes = products.diagonal()
    sizes += pull * len(sizes) / len(inputs) * (sizes + VARIANCE_FLOOR * sizes.mean()) + 1e-9
    return weight + torch.linalg.solve(products, (inputs.T @ (wanted - inputs @ weight.T)).double()).T.float()


def _refitted_head(head: Node, quantised: Graph, exact: Tensor, rough: Tensor) -> Node:
    """To give the float network's logits from the features that the integer one really has."""
    weight = torch.tensor(head.weight).flatten(1)
    logits = exact @ weight.T + torch.tensor(head.bias)
    # Each feature alone gives a first guess, since some have another scale now, or another definition.
    centred = rough - rough.mean(dim=0)
    slopes = (centred * (exact - exact.mean(dim=0))).sum(dim=0) / (centred.square().sum(dim=0) + 1e-12)
    weight = _regressed(weight * slopes.clamp(min=0), rough, logits, pull=HEAD_PULL)
    if not weight.isfinite().all():
        raise InputError("the network's activations are not finite numbers, so it cannot be quantised")
    # Logits below every image's best five change no answer, so they may share the lowest value.
    leading = logits.topk(min(5, logits.shape[1]), dim=1).values
    grid, entering = grid_over(float(leading.min()), 1.25 * float(leading.max())), quantised[-1].inputs
    node = replace(head, inputs=entering, weight=weight.numpy().reshape(head.weight.shape), grid=grid)
    node = with_int8_weight(node, quantised[entering[0]].grid)
    bias = (logits - rough @ torch.from_numpy(node.float_weight).flatten(1).T).mean(dim=0)
    return replace(node, bias=bias.numpy())


def _features(graph: Graph, images: Pixels, load: Loader) -> Tensor:
    """What the last node reads, of the images and of their mirror images: any picture shows what rounding does."""
    forward = load(graph[: graph[-1].inputs[0] + 1])
    views = (np.ascontiguousarray(view[None]) for image in images for view in (image, image[:, :, ::-1]))
    return torch.from_numpy(np.stack([forward(view).ravel() for view in views]))


def _in_onnx_runtime(graph: Graph) -> Forward:
    session = open_session(graph_as_onnx(graph), threads=torch.get_num_threads())
    return lambda images: session.run(None, {"images": images})[0]
