"""Telling packs from photos, and reading either."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from agetool.errors import AgetoolError
from agetool.progress import Progress
from agetool.training.data.packs import Pack
from agetool.training.data.statistics import DataStatistics


@dataclass(frozen=True)
class DataSource:
    """The data that the user names for `train` or `evaluate`, and how to read it."""

    path: Path  # a folder of photos or of packs, one pack, or a table of labels
    labels: Path | None = None
    people: bool = False  # whether each folder at the top holds one person
    needs_ages: bool = True  # whether the model learns from them

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    def read(
        self,
        shares: Mapping[str, float],
        accepts_photos: bool,
        weights: str | Path | None,
        output: Path | None,
        progress: Progress,
    ) -> tuple[dict[Pack, float], DataStatistics]:
        """Return each pack with its share of the samples, and the statistics of them all.

        `shares` names the packs to take from a folder of them; by default, all.
        """
        if not self.path.exists():
            raise AgetoolError(f"{self.path} does not exist. Check the path.")
        if self.labels and (self.path.is_file() or any(self.path.glob("*.npz"))):
            raise AgetoolError(f"{self.path} has its own labels. Leave out --labels.")
        if self.path.suffix.lower() == ".npz":
            packs = {Pack.read(self.path): 1.0}
        elif (present := sorted(self.path.glob("*.npz"))) or (shares and not accepts_photos):
            shares = shares or {path.stem: 1 for path in present}
            packs = {Pack.read(self.path / f"{name}.npz"): n for name, n in shares.items()}
        else:
            # Imported late, since only photos need InsightFace and PyAV.
            from agetool.training.data.photo_dataset import read_photo_dataset
            from agetool.training.data.photo_labels import ages_in

            table = self.labels if self.path.is_dir() else self.path
            pack, statistics = read_photo_dataset(
                self.folder, table, self.people, weights, output, progress
            )
            if self.needs_ages and np.isnan(pack.ages).all() and all(map(ages_in, pack.people)):
                raise AgetoolError(
                    f"The folders in {self.path} are named like ages, and --people takes them for "
                    "people. Put them inside a folder for the person, or leave it out."
                )
            return {pack: 1.0}, statistics
        return packs, DataStatistics.of(packs)
