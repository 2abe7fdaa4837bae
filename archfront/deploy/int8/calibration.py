"""Post-training int8 quantisation on unlabelled images. Each layer is refitted to undo earlier rounding errors."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from archfront.common.errors import InputError
from archfront.datasets.images import Data
from archfront.datasets.preprocessing import Preprocessing, fitted, normalised
from archfront.deploy.graph import Forward, Graph, Node, Pixels
from archfront.deploy.int8.operators import quant_params_for, with_int8_operators, with_int8_weight
from archfront.deploy.int8.ranges import VARIANCE_FLOOR, equalise_and_choose_ranges, pixel_rows
from archfront.deploy.int8.simulation import apply_operator, clamp_, fake_quantise_, last_readers
from archfront.deploy.onnx_graph import graph_as_onnx
from archfront.deploy.time_networks import open_session

MAX_IMAGES, MAX_PIXELS = 1000, 25_000_000
"""Limits on the whole calibration sample."""
LAYER_PIXELS = 1_600_000
"""The total pixels of the images that layers are refitted on. One layer's activations for all are held at once."""
MIN_LAYER_IMAGES, MAX_LAYER_IMAGES = 32, 160
FITTED_ROWS = 8000
# The ridge penalty towards the trained weights, as a number of samples for each input channel.
LAYER_SHRINKAGE, HEAD_SHRINKAGE = 2.0, 0.3

Loader = Callable[[Graph], Forward]


def calibration_images(data: Data, preprocessing: Preprocessing) -> Pixels:
    """Return a seeded sample of a data set's calibration images, prepared as `predict` prepares them."""
    _, height, width = preprocessing.shape
    sample = data.calibration.sample(min(MAX_IMAGES, MAX_PIXELS // (height * width)), data.seed)
    images = [fitted(sample.open(row), preprocessing) for row in range(len(sample))]
    return normalised(np.stack(images), preprocessing)


@torch.no_grad()
def calibrated(graph: Graph, images: Pixels) -> Graph:
    """Return a float graph in int8, calibrated on NCHW images that are in random order.

    The first images set the ranges and refit the layers. All of them refit the classifier.
    """
    count = int(np.clip(LAYER_PIXELS // images[0, 0].size, MIN_LAYER_IMAGES, MAX_LAYER_IMAGES))
    first = torch.from_numpy(images[:count]).contiguous(memory_format=torch.channels_last)
    ranged = equalise_and_choose_ranges(with_int8_operators(graph), first)
    return with_refitted_head(graph, _quantise_layers(ranged, first), images, _load_in_onnx_runtime)


def with_refitted_head(graph: Graph, quantised: Graph, images: Pixels, load: Loader) -> Graph:
    """Refit the classifier of a quantised graph to the features that the runtime behind `load` really computes."""
    if graph[-1].kind != "dense":
        return quantised
    in_float, in_int8 = _features(graph, images, _load_in_onnx_runtime), _features(quantised, images, load)
    return [*quantised[:-1], _refitted_head(graph[-1], quantised, in_float, in_int8)]


def _quantise_layers(graph: Graph, images: Tensor) -> Graph:
    """Quantise the weights in order, refitting pointwise convolutions and all biases to the float outputs."""
    in_float, in_int8 = {0: images}, {0: fake_quantise_(images.clone(), graph[0].quant)}
    quantised, last = graph[:1], last_readers(graph)
    for index, node in enumerate(graph[1:], start=1):
        target = apply_operator(node, [in_float[source] for source in node.inputs])
        inputs = [in_int8[source] for source in node.inputs]
        if node.weight is not None:
            if (node.kernel, node.stride, node.groups) == ((1, 1), (1, 1), 1):
                rows = (pixel_rows(values, FITTED_ROWS) for values in (inputs[0], target))
                weight = _ridge_towards(torch.from_numpy(node.weight).flatten(1), *rows, shrinkage=LAYER_SHRINKAGE)
                node = replace(node, weight=weight.numpy().reshape(node.weight.shape))
            node = with_int8_weight(node, graph[node.inputs[0]].quant)
        output = apply_operator(node, inputs)
        if node.weight is not None:
            shift = target.mean(dim=(0, 2, 3)) - output.mean(dim=(0, 2, 3))
            node, output = replace(node, bias=node.bias + shift.numpy()), output.add_(shift[:, None, None])
        quantised.append(node)
        in_float[index] = clamp_(node, target)
        in_int8[index] = fake_quantise_(clamp_(node, output), node.quant)
        for source in {source for source in node.inputs if last[source] == index}:
            del in_float[source], in_int8[source]
    return quantised


def _ridge_towards(weight: Tensor, inputs: Tensor, target: Tensor, *, shrinkage: float) -> Tensor:
    """Return the ridge regression of `target` on `inputs`, shrunk towards `weight` instead of towards zero."""
    inputs, target = inputs - inputs.mean(dim=0), target - target.mean(dim=0)
    gram = (inputs.T @ inputs).double()
    diagonal = gram.diagonal()
    diagonal += shrinkage * len(diagonal) / len(inputs) * (diagonal + VARIANCE_FLOOR * diagonal.mean()) + 1e-9
    return weight + torch.linalg.solve(gram, (inputs.T @ (target - inputs @ weight.T)).double()).T.float()


def _refitted_head(head: Node, quantised: Graph, in_float: Tensor, in_int8: Tensor) -> Node:
    """Return an int8 classifier that gives the float network's logits from the quantised network's features."""
    weight = torch.tensor(head.weight).flatten(1)
    logits = in_float @ weight.T + torch.tensor(head.bias)
    # Start from a slope for each feature alone, since quantising changed the scale or the definition of some.
    centred = in_int8 - in_int8.mean(dim=0)
    slopes = (centred * (in_float - in_float.mean(dim=0))).sum(dim=0) / (centred.square().sum(dim=0) + 1e-12)
    weight = _ridge_towards(weight * slopes.clamp(min=0), in_int8, logits, shrinkage=HEAD_SHRINKAGE)
    if not weight.isfinite().all():
        raise InputError("the network's activations are not finite numbers, so it cannot be quantised")
    # Logits below every image's best five change no answer, so they may share the lowest value.
    top_logits = logits.topk(min(5, logits.shape[1]), dim=1).values
    quant = quant_params_for(float(top_logits.min()), 1.25 * float(top_logits.max()))
    inputs = quantised[-1].inputs
    node = replace(head, inputs=inputs, weight=weight.numpy().reshape(head.weight.shape), quant=quant)
    node = with_int8_weight(node, quantised[inputs[0]].quant)
    bias = (logits - in_int8 @ torch.from_numpy(node.float_weight).flatten(1).T).mean(dim=0)
    return replace(node, bias=bias.numpy())


def _features(graph: Graph, images: Pixels, load: Loader) -> Tensor:
    """Return the classifier's inputs for the images and their mirror images, which is safe without labels."""
    forward = load(graph[: graph[-1].inputs[0] + 1])
    views = (np.ascontiguousarray(view[None]) for image in images for view in (image, image[:, :, ::-1]))
    return torch.from_numpy(np.stack([forward(view).ravel() for view in views]))


def _load_in_onnx_runtime(graph: Graph) -> Forward:
    session = open_session(graph_as_onnx(graph), threads=torch.get_num_threads())
    return lambda images: session.run(None, {"images": images})[0]
