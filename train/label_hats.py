"""Make a pack of heads on which the parser and a probe of DINOv2's features disagree about hair.

Most wear hats, helmets or scarves. The probe is fitted to packs that have masks, and each chosen
head gets a model-labelled mask of its hair, from which the parser is then fine-tuned.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from agetool.faces.landmarks import Placement
from agetool.faces.magnify import HeadCrops
from agetool.faces.parse import parse_heads
from agetool.imaging.filters import resize
from agetool.imaging.geometry import blur, transform, warp
from agetool.install.pretrained import pretrained_file
from agetool.networks.runtime import Network
from agetool.networks.specs import HEAD, Part
from agetool.networks.weight_files import built_in
from agetool.training.data import part_labels
from agetool.training.data.augment import degraded
from agetool.training.data.heads import HAIR
from agetool.training.data.packs import PACK_VERSION, Pack
from agetool.training.models.dino import WIDTH, Dino, as_map

SIZE, GRID, FINE = (HEAD.pixels,) * 2, 16, 4  # the probe answers FINE times for each patch's side
HAT_RGB, HAIR_RGB, NOT_HAIR_RGB = (255, 51, 153), (0, 0, 204), (255, 255, 255)
MIN_FACE, MIN_HAT = 28, 0.01  # pixels; and the share of a mask from which it shows a hat
MIN_GAP = 250  # cells of the head crop, away from any edge, on which the two must disagree
PROBE_WEIGHT = 0.75  # of the two logits that make a label


def heads(pack: Pack, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray, HeadCrops]]:
    for row in rows.tolist():
        if (place := Placement.of(pack.meshes[row])).size >= MIN_FACE:
            matrix = place.crop_to_frame(HEAD)
            yield row, matrix, HeadCrops.of(partial(warp, pack.image(row)), matrix)


@torch.no_grad()
def features(dino: Dino, rgb: np.ndarray) -> Tensor:
    levels = dino(torch.tensor(rgb).permute(2, 0, 1)[None] / 255)
    return as_map(torch.cat(levels[1:], 2)[:, 1:], dino.grid)


def fitted_probe(dino: Dino, packs: list[Pack], others: int) -> nn.Module:
    """Fit it to every head in a hat, and to so many `others` from each pack."""
    rng, examples = np.random.default_rng(0), []
    for pack in packs:
        rows = np.flatnonzero(pack.has_mesh & pack.has_mask & ~pack.held_out)
        hats = [cv2.inRange(pack.mask(n), HAT_RGB, HAT_RGB).mean() > 255 * MIN_HAT for n in rows]
        for row, matrix, crops in heads(pack, np.union1d(rows[hats], rows[:others])):
            hair = (part_labels.from_mask(pack.mask(row)) == HAIR).astype(np.float32)
            hair = resize(warp(hair, matrix, SIZE), (GRID * FINE,) * 2, True)
            examples.append((features(dino, degraded(crops.head, rng, 0.6)), torch.tensor(hair)))
    inputs, wanted = torch.cat([x for x, _ in examples]), torch.stack([y for _, y in examples])
    probe = nn.Sequential(
        nn.Dropout2d(0.2),
        nn.Conv2d(3 * WIDTH, 64, 1),
        nn.GELU(),
        nn.Conv2d(64, FINE**2, 3, 1, 1),
        nn.PixelShuffle(FINE),
    )
    optimiser = torch.optim.AdamW(probe.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.002, total_steps=600)
    for batch in torch.randint(len(inputs), (schedule.total_steps, 16)):
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(
            probe(inputs[batch])[:, 0], wanted[batch]
        ).backward()
        optimiser.step()
        schedule.step()
    return probe.eval().requires_grad_(False)


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("output", type=Path, help="the pack to write")
    arguments.add_argument("--masked", type=Path, nargs="+", required=True)
    arguments.add_argument("--unlabelled", type=Path, nargs="+", required=True)
    arguments.add_argument("--others", type=int, default=150)
    args = arguments.parse_args()
    torch.manual_seed(0)
    parser, dino = Network("parser", built_in("parser")), Dino((GRID, GRID))
    dino.load_pretrained(pretrained_file(args.output.parent, "dinov2-small.safetensors"))
    probe = fitted_probe(dino, list(map(Pack.read, args.masked)), args.others)
    files, meshes, held_out = {"image": [], "mask": []}, [], []
    for pack in map(Pack.read, args.unlabelled):
        for row, matrix, crops in heads(pack, np.flatnonzero(pack.has_mesh)):
            own = parse_heads(parser, [crops])[0][Part.HAIR].clip(0.02, 0.98)
            logits = blur(resize(probe(features(dino, crops.head))[0, 0].numpy(), SIZE), 1.5)
            is_hair = PROBE_WEIGHT * logits + (1 - PROBE_WEIGHT) * np.log(own / (1 - own)) > 0
            gap = cv2.erode((is_hair != (own > 0.5)).view(np.uint8), np.ones((7, 7)))
            if (
                gap
                * warp(np.ones(pack.image(row).shape[:2], "u1"), matrix, SIZE, cv2.BORDER_CONSTANT)
            ).sum() < MIN_GAP:
                continue
            mask = np.where(is_hair[..., None], HAIR_RGB, NOT_HAIR_RGB).astype(np.uint8)
            files["image"].append(cv2.imencode(".jpg", crops.head[..., ::-1])[1])
            files["mask"].append(cv2.imencode(".png", mask[..., ::-1])[1])
            meshes.append(transform(np.linalg.inv(matrix), pack.meshes[row]))
            held_out.append(pack.held_out[row])
        print(f"{pack.name}: {len(meshes)} heads so far", flush=True)
    np.savez(
        args.output,
        version=PACK_VERSION,
        meshes=np.stack(meshes),
        held_out=held_out,
        ages=np.full((len(meshes), 2), np.nan, np.float32),
        sexes=[""] * len(meshes),
        races=[""] * len(meshes),
        **{f"{kind}_bytes": np.concatenate(own) for kind, own in files.items()},
        **{f"{kind}_offsets": np.cumsum([0, *map(len, own)]) for kind, own in files.items()},
    )


if __name__ == "__main__":
    main()
