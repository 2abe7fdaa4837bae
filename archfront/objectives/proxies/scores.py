"""Zero-cost proxies of a network with random weights. Each function may modify the network that it is given."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

Scores = dict[str, float]
ACTIVATIONS = (nn.ReLU, nn.ReLU6, nn.Hardswish, nn.SiLU, nn.GELU)
NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.InstanceNorm2d, nn.GroupNorm, nn.LayerNorm, nn.RMSNorm)
SMALL_IMAGE, SWAP_DRAWS = 64, 4


def saliencies(network: nn.Module, images: Tensor, labels: Tensor) -> Scores:
    """Return three saliency scores from one backward pass.

    `grad_norm` (Abdelfattah et al., 2021) sums each layer's gradient norm, `snip` (Lee et al., 2019) sums |weight ×
    gradient|, and `fisher` (Turner et al., 2020) sums, over weights, their channel's Fisher information.
    """
    by_layer: dict[nn.Module, Tensor] = {}
    layers = weighted_layers(network)
    for layer in layers:
        layer.register_forward_hook(lambda module, _inputs, output: by_layer.__setitem__(module, output))
    loss = cross_entropy(network(images), labels)
    # torch's attention uses its last layer's weights without calling it.
    called = [layer for layer in layers if layer in by_layer]
    weights, outputs = _weights(network), [by_layer[layer] for layer in called]
    gradients = _gradients(loss, weights + outputs)
    weight_gradients, output_gradients = gradients[: len(weights)], gradients[len(weights) :]
    with torch.no_grad():
        channels = [_by_channel(layer, by_layer[layer] * g) for layer, g in zip(called, output_gradients, strict=True)]
        return {
            "grad_norm": sum(float(gradient.norm()) for gradient in weight_gradients),
            "snip": sum(float((w * g).abs().sum()) for w, g in zip(weights, weight_gradients, strict=True)),
            "fisher": sum(
                float(c.square().mean(0).sum()) / 2 * layer.weight[0].numel()
                for c, layer in zip(channels, called, strict=True)
            ),
        }


def grasp(network: nn.Module, images: Tensor, labels: Tensor) -> Scores:
    """Return GraSP (Wang et al., 2020): the sum of −weight × (Hessian × gradient)."""
    weights = _weights(network)
    gradients = _gradients(cross_entropy(network(images), labels), weights, create_graph=True)
    flow = torch.stack([(gradient.detach() * gradient).sum() for gradient in gradients]).sum()
    products = zip(weights, _gradients(flow, weights), strict=True)
    return {"grasp": -sum(float((weight.detach() * product).sum()) for weight, product in products)}


def synflow(network: nn.Module, images: Tensor, labels: Tensor) -> Scores:
    """Return SynFlow (Tanaka et al., 2020): log(1 + Σ weight × gradient), for ones through absolute weights."""
    network.double().eval()
    for name, part in list(network.named_modules()):
        if isinstance(part, NORMS):
            network.set_submodule(name, nn.Identity())
    for parameter in network.parameters():
        parameter.detach().abs_()
    weights = _weights(network)
    gradients = _gradients(network(torch.ones_like(images[:1], dtype=torch.double)).sum(), weights)
    total = sum(float((weight.detach() * gradient).sum()) for weight, gradient in zip(weights, gradients, strict=True))
    return {"synflow": float(np.log1p(total))}


@torch.no_grad()
def naswot(network: nn.Module, images: Tensor, labels: Tensor) -> Scores:
    """Return NASWOT (Mellor et al., 2021): the log-determinant of the agreement between images' activation patterns."""
    agreement = torch.zeros(len(images), len(images), dtype=torch.double, device=images.device)

    def count(_layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        signs = (inputs[0] > 0).flatten(1).float().mul_(2).sub_(1)
        agreement.add_((signs @ signs.T + signs.shape[1]) / 2)

    for layer in network.modules():
        if isinstance(layer, ACTIVATIONS):
            layer.register_forward_pre_hook(count)
    network(images)
    # The identity keeps the logarithm finite where a network cannot tell two images apart.
    return {"naswot": float(torch.logdet(agreement + torch.eye(len(images), device=images.device)))}


@torch.no_grad()
def swap(network: nn.Module, images: Tensor, labels: Tensor) -> Scores:
    """Return SWAP (Peng et al., 2024): the number of distinct on/off patterns that units have across the images.

    There may be 63 images at most. For small images the count is noisy, so it is averaged over several draws of
    Gaussian weights.
    """
    patterns, counts = [np.empty(0, dtype=np.int64)], []

    def collect(_layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        signs = (inputs[0] > 0).reshape(len(images), -1).cpu().numpy()
        bits = np.zeros(signs.shape[1], dtype=np.int64)
        for image in signs:
            bits = bits << 1 | image
        patterns.append(bits)

    for part in network.modules():
        if isinstance(part, ACTIVATIONS):
            part.register_forward_pre_hook(collect)
    for _ in range(SWAP_DRAWS if images.shape[2] <= SMALL_IMAGE else 1):
        for layer in weighted_layers(network):
            layer.weight.copy_(torch.randn(layer.weight.shape))
        network(images)
        counts.append(len(np.unique_counts(np.concatenate(patterns)).values))
        del patterns[1:]
    return {"swap": float(np.mean(counts))}


def jacob_cov(network: nn.Module, images: Tensor, labels: Tensor) -> Scores:
    """Return −Σ (log λ + 1/λ) over the eigenvalues of the correlations of images' Jacobians (Mellor et al., 2020)."""
    images = images.clone().requires_grad_()
    jacobians = _gradients(network(images).sum(), [images])[0].flatten(1).double()
    # Where no signal reaches the logits the correlations are undefined, and count as 1.
    eigenvalues = torch.linalg.eigvalsh(jacobians.corrcoef().nan_to_num(1)).clamp(min=0) + 1e-5
    return {"jacob_cov": -float((eigenvalues.log() + 1 / eigenvalues).sum())}


def zico(network: nn.Module, images: Tensor, labels: Tensor) -> Scores:
    """Return ZiCo (Li et al., 2023): the sum over layers of log Σ mean |gradient| / std, across two half batches."""
    weights = _weights(network)
    halves = zip(images.chunk(2), labels.chunk(2), strict=True)
    samples = [_gradients(cross_entropy(network(pixels), targets), weights) for pixels, targets in halves]
    score = 0.0
    for gradients in map(torch.stack, zip(*samples, strict=True)):
        deviation = gradients.std(0, correction=0)
        if (varies := deviation > 0).any():
            score += float((gradients.abs().mean(0)[varies] / deviation[varies]).sum().log())
    return {"zico": score}


def weighted_layers(network: nn.Module) -> list[nn.Conv2d | nn.Linear]:
    """Return the network's convolutions and linear layers."""
    return [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]


def _by_channel(layer: nn.Module, output: Tensor) -> Tensor:
    """Sum a layer's output over pixels or tokens, to [images, channels]."""
    first = output.movedim(-1, 1) if isinstance(layer, nn.Linear) else output
    return first.reshape(*first.shape[:2], -1).sum(2)


def _weights(network: nn.Module) -> list[Tensor]:
    return [layer.weight for layer in weighted_layers(network)]


def _gradients(output: Tensor, inputs: list[Tensor], create_graph: bool = False) -> tuple[Tensor, ...]:
    return torch.autograd.grad(output, inputs, create_graph=create_graph, materialize_grads=True)
