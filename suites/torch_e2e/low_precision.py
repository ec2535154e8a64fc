"""Correct programs that miss the tolerance against PyTorch, and pass by the rounding rule."""

import torch
from torch import nn
from torch.nn import functional

from harness.cases.torch import case

WIDTH, HEADS, LENGTH = 48, 4, 12


def normalised(x, weight):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def rotated(x):
    angles = torch.arange(LENGTH)[:, None] * 1e4 ** -torch.linspace(0, 1, x.shape[-1] // 2)
    cos, sin, (first, second) = angles.cos().to(x.dtype), angles.sin().to(x.dtype), x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


class LlamaLayer(nn.Module):
    def __init__(self, key_heads):
        super().__init__()
        self.head_counts = [HEADS, key_heads, key_heads]
        self.norms = nn.Parameter(1 + torch.randn(2, WIDTH) / 10)
        self.project = nn.Linear(WIDTH, sum(self.head_counts) * WIDTH // HEADS, bias=False)
        self.out = nn.Linear(WIDTH, WIDTH, bias=False)
        self.up = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.down = nn.Linear(2 * WIDTH, WIDTH, bias=False)
        for layer in self.children():
            nn.init.normal_(layer.weight, std=layer.in_features**-0.5)

    def forward(self, x):
        heads = self.project(normalised(x, self.norms[0])).unflatten(-1, (-1, WIDTH // HEADS))
        query, key, value = heads.transpose(1, 2).split(self.head_counts, 1)
        attended = functional.scaled_dot_product_attention(
            rotated(query), rotated(key), value, is_causal=True, enable_gqa=key.shape != query.shape
        )
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        gate, up = self.up(normalised(x, self.norms[1])).chunk(2, -1)
        return x + self.down(functional.silu(gate) * up)


@case(
    inputs=lambda: torch.randn(2, LENGTH, WIDTH).half(),
    name="llama_two_layers_float16_sdpa",
    init={"dtype": torch.float16, "key_heads": HEADS},
)
@case(
    inputs=lambda: torch.randn(2, LENGTH, WIDTH).bfloat16(),
    name="llama_two_layers_bfloat16_grouped_heads",
    init={"dtype": torch.bfloat16, "key_heads": 2},
)
class Llama(nn.Sequential):
    def __init__(self, dtype, key_heads):
        super().__init__(LlamaLayer(key_heads), LlamaLayer(key_heads))
        self.to(dtype)


@case(inputs=lambda: torch.randint(256, (1, 3, 14, 18), dtype=torch.uint8))
def bilinear_uint8_image(image):
    """PyTorch rounds between the two axes, and ends further from the real values than we do."""
    return functional.interpolate(image, size=(23, 31), mode="bilinear")
