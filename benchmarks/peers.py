"""Time one frame by the peers' method: SCRFD at 640 px, and a FRAN-size U-Net of random weights."""

import sys
import time
from itertools import pairwise

import numpy as np
import torch
from insightface.model_zoo.scrfd import SCRFD
from torch import nn

WIDTHS = (64, 128, 256, 512, 1024)


def level(inputs: int, outputs: int) -> nn.Module:
    layers = nn.Conv2d(inputs, outputs, 3, 1, 1), nn.Conv2d(outputs, outputs, 3, 1, 1)
    return nn.Sequential(layers[0], nn.LeakyReLU(), layers[1], nn.LeakyReLU())


class UNet(nn.Module):
    """Two 3x3 convolutions a level: 31 M weights, and about 190 GMAC at 512 px."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(level(*pair) for pair in pairwise((5, *WIDTHS)))
        pairs = list(pairwise(WIDTHS[::-1]))
        self.widen = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, 2) for pair in pairs)
        self.up = nn.ModuleList(level(*pair) for pair in pairs)
        self.head = nn.Conv2d(WIDTHS[0], 3, 1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        skips = [features := self.down[0](features)]
        for down in self.down[1:]:
            skips.append(features := down(nn.functional.max_pool2d(features, 2)))
        for widen, up, skip in zip(self.widen, self.up, skips[-2::-1], strict=True):
            features = up(torch.cat([widen(features), skip], 1))
        return self.head(features)


@torch.inference_mode()
def main() -> None:
    detector, network = SCRFD(sys.argv[1]), UNet().to(memory_format=torch.channels_last)
    frame, times = np.zeros((1080, 1920, 3), np.uint8), []
    for _ in range(3):
        start = time.perf_counter()
        detector.detect(frame, input_size=(640, 640))
        network(torch.rand(1, 5, 512, 512).to(memory_format=torch.channels_last))
        times.append(time.perf_counter() - start)
    print(min(times))


if __name__ == "__main__":
    main()
