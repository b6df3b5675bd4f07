"""VGG-16's features at the paper's four scales."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from agetool.errors import AgetoolError

BLOCKS = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512))  # to convolution 10
IMAGENET_MEAN, IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def standardised(rgb: Tensor) -> Tensor:
    """Take (batch, 3, height, width) RGB in 0..1 to what VGG and DINOv2 expect."""
    channels = zip(rgb.unbind(1), IMAGENET_MEAN, IMAGENET_SPREAD, strict=True)
    return torch.stack([(c - mean) / spread for c, mean, spread in channels], 3).permute(0, 3, 1, 2)


def vgg_scales(path: Path, smooth: bool = False) -> nn.ModuleList:
    """Return the frozen first ten convolutions, cut after the 2nd, 4th, 7th and 10th.

    If `smooth`, it pools by averaging. The gradient of a maximum is sparse, and prints a pattern.
    """
    scales, before, pool = nn.ModuleList(), 3, nn.AvgPool2d if smooth else nn.MaxPool2d
    for block in BLOCKS:
        scales.append(scale := nn.Sequential(*[pool(2)][: len(scales)]))
        for width in block:
            scale.extend([nn.Conv2d(before, width, 3, padding=1), nn.ReLU(inplace=True)])
            before = width
    features = nn.Sequential(*(layer for scale in scales for layer in scale.children()))
    try:
        stored = load_file(path)
        features.load_state_dict(
            {name: stored[f"features.{name}"] for name in features.state_dict()}
        )
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise AgetoolError(
            f"{path} is missing or is not VGG-16. Run `agetool models fetch critic`."
        ) from error
    return scales.requires_grad_(False)


@torch.no_grad()
def narrow(scales: nn.ModuleList, share: float, pictures: Tensor) -> None:
    """Keep the channels that vary most on `pictures`, and let them stand in for the rest."""
    whole, to_whole = pictures, torch.eye(3)
    for layer in (layer for scale in scales for layer in scale.children()):
        whole = layer(whole)
        if isinstance(layer, nn.Conv2d) and layer.bias is not None:
            values = whole.relu().movedim(1, -1).flatten(0, 2)
            kept = values.std(0).topk(max(round(share * layer.out_channels), 1)).indices
            layer.weight.data = torch.einsum("oihw,ki->okhw", layer.weight[kept], to_whole)
            layer.bias.data = layer.bias[kept]
            moments = values[:, kept].T @ values
            to_whole = torch.linalg.solve(moments[:, kept] + torch.eye(len(kept)), moments)
            layer.out_channels, layer.in_channels = layer.weight.shape[:2]
