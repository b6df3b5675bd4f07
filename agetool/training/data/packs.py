"""Packs: a face set's pictures, meshes and labels in one file, as train/pack_faces.py writes it."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import cv2
import numpy as np

from agetool.errors import AgetoolError
from agetool.faces.landmarks import Placement, turn_of
from agetool.files import atomic_write
from agetool.imaging.geometry import warp
from agetool.networks.specs import ESTIMATOR, RACES, SEXES, Framing
from agetool.training.data.deduplication import duplicate_groups, fingerprint

PACK_VERSION = 1
MAX_FRONTAL_TURN = 28  # degrees, for a face that counts as frontal
DIGEST_BYTES = 6  # of the short digest that identifies a picture


class Pack:
    """A set of pictures in memory, with a face mesh and labels for each.

    Arrays have a row for each picture. A missing mesh or age is NaN, a missing class is -1, and a
    missing name is empty.
    """

    def __init__(self, name: str, arrays: dict[str, np.ndarray]) -> None:
        self.name, self._arrays = name, arrays
        self.meshes: np.ndarray = self._arrays["meshes"]  # (n, 468, 3), pixels
        self.ages: np.ndarray = self._arrays["ages"]  # (n, 2), the lowest and highest possible
        self.held_out: np.ndarray = self._arrays["held_out"]  # (n,) bool
        self.sexes = _class_indices(self._arrays["sexes"], SEXES)  # (n,), indices of SEXES
        self.races = _class_indices(self._arrays["races"], RACES)  # (n,), indices of RACES
        self.people: np.ndarray = self._arrays.get("people", np.full(len(self), ""))
        # Only a pack made from a folder of photos has "marks", its files' short digests. Such a
        # pack is already free of copies.
        self.is_photo_dataset = "marks" in self._arrays
        self.of_a_public_set = self._arrays.get("of_a_public_set", np.ones(len(self), bool))
        self.has_mesh: np.ndarray = np.isfinite(self.meshes[:, 0, 0])
        self.has_mask: np.ndarray = np.diff(self._arrays["mask_offsets"]) > 0

    @classmethod
    def read(cls, path: Path) -> Pack:
        try:
            with np.load(path) as stored:
                if (version := int(stored["version"])) > PACK_VERSION:
                    raise AgetoolError(f"{path} is a pack of version {version}. Upgrade agetool.")
                return cls(path.stem, dict(stored))
        except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
            raise AgetoolError(
                f"{path} is missing or is not a pack. Make it with train/pack_faces.py."
            ) from error

    @cached_property
    def frontal(self) -> np.ndarray:
        """(n,) bool: which faces are turned by less than MAX_FRONTAL_TURN."""
        return np.nan_to_num(turn_of(self.meshes), nan=90) < MAX_FRONTAL_TURN

    def held_out_rows(self, wanted: np.ndarray) -> np.ndarray:
        """Return the held-out rows among `wanted`, less any that copy a training picture."""
        return np.flatnonzero(wanted & self.held_out & self.has_mesh & ~self.duplicates_training)

    @cached_property
    def duplicates_training(self) -> np.ndarray:
        """(n,) bool: which faces are training pictures or copies of one. None, in a photo set."""
        duplicates, rows = np.zeros(len(self), bool), np.flatnonzero(self.has_mesh).tolist()
        if not self.is_photo_dataset and len(rows):
            numbers = duplicate_groups(
                np.stack([fingerprint(self.crop(row, ESTIMATOR)) for row in rows])
            )
            duplicates[rows] = np.isin(numbers, numbers[~self.held_out[rows]])
        return duplicates

    def short_digest(self, index: int) -> bytes:
        """Return the start of the SHA-256 of the picture's file, as weights list it."""
        if self.is_photo_dataset:
            return self._arrays["marks"][index].tobytes()
        return hashlib.sha256(self._file("image", index).data).digest()[:DIGEST_BYTES]

    def __len__(self) -> int:
        return len(self.meshes)

    def image(self, index: int) -> np.ndarray:
        """Return (height, width, 3) uint8 RGB."""
        return self._picture("image", index)

    def crop(self, index: int, framing: Framing) -> np.ndarray:
        """Return the aligned face, as square uint8 RGB."""
        crop_to_image = Placement.of(self.meshes[index]).crop_to_frame(framing)
        return warp(self.image(index), crop_to_image, (framing.pixels, framing.pixels))

    def age_balance(self) -> np.ndarray:
        """Return (n,) sampling weights that favour rare decades; 0 without a mesh or an age."""
        usable = self.has_mesh & np.isfinite(self.ages[:, 0])
        decades = np.minimum(np.nan_to_num(self.ages.mean(1)) // 10, 7).astype(int)
        return usable / np.sqrt(np.bincount(decades, usable)[decades] + 1)

    def mask(self, index: int) -> np.ndarray:
        """Return the colour-coded mask, as (height, width, 3) uint8 RGB."""
        return self._picture("mask", index)

    def boxes(self, index: int) -> np.ndarray:
        """Return the teacher's (faces, 15): a score, then in pixels a box and five points.

        The box is left, top, right and bottom.
        """
        if "box_offsets" not in self._arrays:
            raise AgetoolError(f"The pack {self.name} has no boxes. Run train/add_boxes.py on it.")
        start, end = self._arrays["box_offsets"][index : index + 2]
        return self._arrays["boxes"][start:end]

    def without_boxes(self) -> Pack:
        """Return the same pictures, marked as holding no face."""
        return Pack(self.name, self._arrays | {"box_offsets": np.zeros(len(self) + 1, int)})

    def vectors(self) -> np.ndarray:
        """Return the teacher's (n, length) identity vectors; zero where there is no mesh."""
        if "vectors" not in self._arrays:
            raise AgetoolError(f"The pack {self.name} has no vectors. Run train/add_vectors.py.")
        return self._arrays["vectors"].astype(np.float32)

    def _file(self, kind: str, index: int) -> np.ndarray:
        start, end = self._arrays[f"{kind}_offsets"][index : index + 2]
        return self._arrays[f"{kind}_bytes"][start:end]

    def _picture(self, kind: str, index: int) -> np.ndarray:
        picture = cv2.imdecode(self._file(kind, index), cv2.IMREAD_COLOR_RGB)
        if picture is None:
            raise AgetoolError(
                f"Picture {index} of the pack {self.name} is damaged. Pack it again."
            )
        return picture


def add_to_pack(path: Path, **arrays: np.ndarray) -> None:
    """Rewrite a pack's file with these arrays added or replaced."""
    with atomic_write(path) as draft, np.load(path) as stored:
        np.savez(draft, **{**stored, **arrays})


def _class_indices(labels: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    return np.array([names.index(label) if label else -1 for label in labels])


class Sampler:
    """Draws training pictures: a pack by its share, then a picture by its weight in that pack."""

    def __init__(self, shares: Mapping[Pack, float], weights: Mapping[Pack, np.ndarray]) -> None:
        self._rows: list[tuple[Pack, int]] = []
        chances = []
        for pack, share in shares.items():
            usable = weights[pack] * ~pack.held_out
            if not usable.any():
                raise AgetoolError(
                    f"The set {pack.name} has no picture with the labels that this model needs. "
                    "Label some, or take it out of the recipe."
                )
            self._rows += [(pack, index) for index in range(len(pack))]
            chances.append(share * usable / usable.sum())
        self._cumulative = np.cumsum(np.concatenate(chances))

    def draw(self, rng: np.random.Generator) -> tuple[Pack, int]:
        return self._rows[np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1])]

    def draw_systematic(self, rng: np.random.Generator, count: int) -> list[tuple[Pack, int]]:
        """Draw `count` by systematic sampling, which repeats a picture as seldom as it can."""
        places = (np.arange(count) + rng.random()) / max(count, 1) * self._cumulative[-1]
        return [self._rows[n] for n in np.searchsorted(self._cumulative, places)]
