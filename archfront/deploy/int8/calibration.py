"""Post-training int8 quantisation on unlabelled images. Each layer is refitted to undo earlier rounding errors."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from archfront.datasets.images import Data
from archfront.datasets.preprocessing import Preprocessing, fitted, normalised
from archfront.deploy.graph import Forward, Graph, Node, Pixels, QuantParams
from archfront.deploy.int8.operators import quant_params_for, with_int8_operators, with_int8_weight
from archfront.deploy.int8.ranges import equalise_and_choose_ranges, pixel_rows
from archfront.deploy.int8.regression import with_fitted_weight
from archfront.deploy.int8.simulation import apply_operator, clamp_, fake_quantise_, last_readers
from archfront.deploy.onnx_graph import graph_as_onnx
from archfront.deploy.time_networks import open_session

MAX_IMAGES, MAX_PIXELS = 1000, 25_000_000
"""Limits on the whole calibration sample."""
LAYER_PIXELS = 1_600_000
"""The total pixels of the images that layers are refitted on. One layer's activations for all are held at once."""
MIN_LAYER_IMAGES, MAX_LAYER_IMAGES = 32, 160
FITTED_ROWS = 8000


class Arithmetic(NamedTuple):
    """How a runtime computes an int8 graph. Calibration undoes the errors of just that."""

    load: Callable[[Graph], Forward]
    input_quant: Callable[[Node, QuantParams], QuantParams | None]
    """Given a node and the quantisation of an input, the one in which it is really read; None for float."""


def _load_in_onnx_runtime(graph: Graph) -> Forward:
    session = open_session(graph_as_onnx(graph), threads=torch.get_num_threads())
    return lambda images: session.run(None, {"images": images})[0]


AS_WRITTEN = Arithmetic(_load_in_onnx_runtime, lambda _, quant: quant)


def calibration_images(data: Data, preprocessing: Preprocessing) -> Pixels:
    """Return a seeded sample of a data set's calibration images, prepared as `predict` prepares them."""
    _, height, width = preprocessing.shape
    sample = data.calibration.sample(min(MAX_IMAGES, MAX_PIXELS // (height * width)), data.seed)
    images = [fitted(sample.open(row), preprocessing) for row in range(len(sample))]
    return normalised(np.stack(images), preprocessing)


@torch.no_grad()
def calibrated(graph: Graph, images: Pixels, arithmetic: Arithmetic = AS_WRITTEN) -> Graph:
    """Return a float graph in int8, calibrated on NCHW images that are in random order.

    The first images set the ranges and refit the layers. All of them refit the classifier.
    """
    count = int(np.clip(LAYER_PIXELS // images[0, 0].size, MIN_LAYER_IMAGES, MAX_LAYER_IMAGES))
    first = torch.from_numpy(images[:count]).contiguous(memory_format=torch.channels_last)
    ranged = equalise_and_choose_ranges(with_int8_operators(graph), first)
    quantised = _quantise_layers(ranged, first, arithmetic)
    if graph[-1].kind != "dense":
        return quantised
    in_float, in_int8 = _features(graph, images, _load_in_onnx_runtime), _features(quantised, images, arithmetic.load)
    return [*quantised[:-1], _refitted_head(graph[-1], quantised, in_float, in_int8)]


def _quantise_layers(graph: Graph, images: Tensor, arithmetic: Arithmetic) -> Graph:
    """Quantise the weights in order, refitting pointwise convolutions and all biases to the float outputs."""
    in_float, in_int8 = {0: images}, {0: images}
    quantised, last = graph[:1], last_readers(graph)

    def read(node: Node, source: int) -> Tensor:
        quant = arithmetic.input_quant(node, graph[source].quant)
        return fake_quantise_(in_int8[source].clone(), quant) if quant else in_int8[source]

    for index, node in enumerate(graph[1:], start=1):
        target = apply_operator(node, [in_float[source] for source in node.inputs])
        inputs = [read(node, source) for source in node.inputs]
        if node.weight is not None:
            input_quant = graph[node.inputs[0]].quant
            if (node.kernel, node.stride, node.groups) == ((1, 1), (1, 1), 1):
                given, wanted = pixel_rows(inputs[0], FITTED_ROWS), pixel_rows(target, FITTED_ROWS)
                node = with_fitted_weight(node, input_quant, given, wanted)
            else:
                node = with_int8_weight(node, input_quant)
        output = apply_operator(node, inputs)
        if node.weight is not None:
            shift = target.mean(dim=(0, 2, 3)) - output.mean(dim=(0, 2, 3))
            node, output = replace(node, bias=node.bias + shift.numpy()), output.add_(shift[:, None, None])
        quantised.append(node)
        in_float[index], in_int8[index] = clamp_(node, target), clamp_(node, output)
        for source in {source for source in node.inputs if last[source] == index}:
            del in_float[source], in_int8[source]
    return quantised


def _refitted_head(head: Node, quantised: Graph, in_float: Tensor, in_int8: Tensor) -> Node:
    """Return an int8 classifier that gives the float network's logits from the quantised network's features."""
    weight = torch.tensor(head.weight).flatten(1)
    logits = in_float @ weight.T + torch.tensor(head.bias)
    # Start from a slope for each feature alone, since quantising changed the scale or the definition of some.
    centred = in_int8 - in_int8.mean(dim=0)
    slopes = (centred * (in_float - in_float.mean(dim=0))).sum(dim=0) / (centred.square().sum(dim=0) + 1e-12)
    start = (weight * slopes.clamp(min=0)).numpy().reshape(head.weight.shape)
    # Logits below every image's best five change no answer, so they may share the lowest value.
    top_logits = logits.topk(min(5, logits.shape[1]), dim=1).values
    quant = quant_params_for(float(top_logits.min()), 1.25 * float(top_logits.max()))
    inputs = quantised[-1].inputs
    node = replace(head, inputs=inputs, weight=start, quant=quant)
    node = with_fitted_weight(node, quantised[inputs[0]].quant, in_int8, logits)
    bias = (logits - in_int8 @ torch.from_numpy(node.float_weight).flatten(1).T).mean(dim=0)
    return replace(node, bias=bias.numpy())


def _features(graph: Graph, images: Pixels, load: Callable[[Graph], Forward]) -> Tensor:
    """Return the classifier's inputs for the images and their mirror images, which is safe without labels."""
    forward = load(graph[: graph[-1].inputs[0] + 1])
    views = (np.ascontiguousarray(view[None]) for image in images for view in (image, image[:, :, ::-1]))
    return torch.from_numpy(np.stack([forward(view).ravel() for view in views]))
