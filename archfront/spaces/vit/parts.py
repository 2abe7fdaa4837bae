"""The torch modules and the operations of a vision transformer."""

import torch
from torch import Tensor, nn

from archfront.network.blocks import Op
from archfront.network.layers import Act, Module

INIT_STD = 0.02


def layer_norm(width: int) -> nn.LayerNorm:
    """Return a layer norm with ViT's epsilon."""
    return nn.LayerNorm(width, eps=1e-6)


def linear(inputs: int, outputs: int) -> nn.Linear:
    """Return a linear layer initialised as in ViT."""
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=INIT_STD)
    nn.init.zeros_(layer.bias)
    return layer


class Patches(nn.Module):
    """The patch embedding: maps an image to a class token and a token for each patch, with learned positions."""

    def __init__(self, width: int, patch: int, patches: int) -> None:
        super().__init__()
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(INIT_STD * torch.randn(1, 1 + patches, width))
        self.projection = nn.Conv2d(3, width, patch, patch)

    def forward(self, images: Tensor) -> Tensor:
        batch = len(images)
        _, tokens, width = map(int, self.positions.shape)
        patches = self.projection(images).reshape(batch, width, tokens - 1).transpose(1, 2)
        return torch.cat([self.class_token.expand(batch, 1, width), patches], dim=1) + self.positions


class Attention(nn.Module):
    """Multi-head attention without weights: maps each token's queries, keys and values to its heads' outputs."""

    def __init__(self, heads: int, head_size: int) -> None:
        super().__init__()
        self.heads, self.head_size = heads, head_size

    def forward(self, x: Tensor) -> Tensor:
        # Python integers become constants in an exported file.
        batch, tokens, _ = map(int, x.shape)
        by_head = x.reshape(batch, tokens, 3 * self.heads, self.head_size).transpose(1, 2)
        queries, keys, values = by_head.split(self.heads, dim=1)
        # Written out, since the fused kernel has no second derivative, which some proxies need.
        weights = (queries * self.head_size**-0.5 @ keys.transpose(2, 3)).softmax(dim=-1)
        return (weights @ values).transpose(1, 2).reshape(batch, tokens, -1)


class ClassToken(nn.Module):
    """Selects the class token."""

    def forward(self, x: Tensor) -> Tensor:
        return x[:, 0]


def attention_op(width: int, heads: int, head_size: int) -> Op:
    """Return the pre-norm attention branch of a transformer layer."""
    inner = heads * head_size
    stages = (
        (Module(layer_norm, width), Module(linear, width, 3 * inner)),
        (Module(Attention, heads, head_size),),
        (Module(linear, inner, width),),
    )
    return Op(f"attention_{heads}", stages)


def mlp_op(width: int, ratio: float) -> Op:
    """Return the pre-norm MLP branch of a transformer layer."""
    inner = int(width * ratio)
    expansion = Module(layer_norm, width), Module(linear, width, inner), Act("gelu")
    return Op(f"mlp_{ratio:g}", (expansion, (Module(linear, inner, width),)))
