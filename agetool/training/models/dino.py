"""DINOv2's small vision transformer, which teachers and discriminators build on."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import gelu, interpolate, scaled_dot_product_attention

from agetool.errors import AgetoolError
from agetool.training.models.vgg import standardised

WIDTH, HEADS, LAYERS, PATCH = 384, 6, 12, 14
PRETRAINED_GRID = 37  # patches across its table of positions


class Layer(nn.Module):
    """One transformer block of DINOv2. Its attributes have the names in the published weights."""

    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH, 1e-6), nn.LayerNorm(WIDTH, 1e-6)
        self.query, self.key, self.value, self.dense = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.fc1, self.fc2 = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.layer_scale1, self.layer_scale2 = (nn.Parameter(torch.ones(WIDTH)) for _ in range(2))

    def forward(self, tokens: Tensor) -> Tensor:
        normal = self.norm1(tokens)
        query, key, value = (
            projection(normal).unflatten(2, (HEADS, -1)).transpose(1, 2)
            for projection in (self.query, self.key, self.value)
        )
        attended = scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens + self.layer_scale1 * self.dense(attended)
        return tokens + self.layer_scale2 * self.fc2(gelu(self.fc1(self.norm2(tokens))))


class Dino(nn.Module):
    """DINOv2's small vision transformer, on a picture resized to `grid` patches down and across."""

    def __init__(self, grid: tuple[int, int]) -> None:
        super().__init__()
        self.grid = grid
        self.projection = nn.Conv2d(3, WIDTH, PATCH, PATCH)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.position_embeddings = nn.Parameter(torch.zeros(1, 1 + grid[0] * grid[1], WIDTH))
        self.layer = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.layernorm = nn.LayerNorm(WIDTH, 1e-6)

    def load_pretrained(self, path: Path) -> None:
        try:
            state = {_own_name(name): tensor.float() for name, tensor in load_file(path).items()}
            del state["mask_token"]
            first, rest = state["position_embeddings"].split([1, PRETRAINED_GRID**2], 1)
            rest = interpolate(as_map(rest, (PRETRAINED_GRID,) * 2), self.grid, mode="bicubic")
            state["position_embeddings"] = torch.cat([first, rest.flatten(2).transpose(1, 2)], 1)
            self.load_state_dict(state)
        except (OSError, SafetensorError, KeyError, RuntimeError) as error:
            raise AgetoolError(
                f"{path} is missing or is not DINOv2's small model. "
                "Run `agetool models fetch critic`."
            ) from error

    def forward(self, rgb: Tensor) -> list[Tensor]:
        """Take RGB pictures in 0..1 to (batch, 1 + patches, WIDTH) after every third layer."""
        pictures = interpolate(rgb, [n * PATCH for n in self.grid], mode="bilinear")
        patches = self.projection(standardised(pictures)).flatten(2).transpose(1, 2)
        first = self.cls_token.expand(patches.shape[0], -1, -1)
        tokens, levels = torch.cat([first, patches], 1) + self.position_embeddings, []
        for number, layer in enumerate(self.layer, 1):
            tokens = layer(tokens)
            if number % 3 == 0:
                levels.append(self.layernorm(tokens))
        return levels


def _own_name(published: str) -> str:
    """The published names nest modules that have one use each."""
    nesting = {"embeddings", "patch_embeddings", "encoder", "attention", "output", "mlp", "lambda1"}
    return ".".join(part for part in published.split(".") if part not in nesting)


def as_map(patches: Tensor, grid: tuple[int, int]) -> Tensor:
    return patches.transpose(1, 2).unflatten(2, grid)
