"""What a set of faces holds and lacks, and what was left out of it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from agetool.networks.specs import AGE_GROUP_ENDS, AGE_GROUPS, RACES, SEXES
from agetool.training.data.packs import Pack

MIN_GROUP_SIZE = 30  # faces; the user is warned of a group with fewer
FILES_LISTED = 10  # files of each kind; data.json has them all
UNKNOWN = "unknown"


def groups_of(ages: np.ndarray, sexes: np.ndarray, races: np.ndarray) -> dict[str, np.ndarray]:
    """Name each face's age group, race and sex."""
    numbers = np.where(np.isnan(ages), -1, np.searchsorted(AGE_GROUP_ENDS, np.round(ages)))
    columns = {"age": (AGE_GROUPS, numbers), "race": (RACES, races), "sex": (SEXES, sexes)}
    return {kind: np.array([*names, UNKNOWN])[at] for kind, (names, at) in columns.items()}


NAMES = {"age": list(AGE_GROUPS), "race": list(RACES), "sex": list(SEXES)}


@dataclass(frozen=True)
class DataStatistics:
    """The counts of a data set's faces by age, race and sex, and the files that it leaves out."""

    ages: np.ndarray  # (faces,) years; estimated, where photos had no label
    bands: np.ndarray  # (faces, 2): the lowest and highest age that each label allows
    groups: dict[str, np.ndarray]  # as `groups_of` returns them
    held_out: int  # faces
    frontal: int  # faces
    people: int
    estimated: dict[str, int] = field(default_factory=dict)  # how many of each kind of label
    duplicates: dict[str, str] = field(default_factory=dict)  # each copy, and the one that is kept
    skipped: dict[str, str] = field(default_factory=dict)  # each file, and why
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, packs: Iterable[Pack], **rest: Any) -> DataStatistics:
        rows = [
            [a[p.has_mesh] for a in (p.ages, p.sexes, p.races, p.held_out, p.frontal, p.people)]
            for p in packs
        ]
        bands, sexes, races, held_out, frontal, people = map(
            np.concatenate, zip(*rows, strict=True)
        )
        counts = int(held_out.sum()), int(frontal.sum()), len({*people} - {""})
        return cls(bands.mean(1), bands, groups_of(bands.mean(1), sexes, races), *counts, **rest)

    def _tally(self, kind: str) -> dict[str, int]:
        tally = Counter(self.groups[kind].tolist())
        return {name: tally[name] for name in [*NAMES[kind], *[UNKNOWN][: tally[UNKNOWN]]]}

    def small_groups(self) -> list[str]:
        """Name the age groups, and the pairs of race and sex, that have too few faces."""
        pairs = Counter(zip(self.groups["race"], self.groups["sex"], strict=True))
        # A band is counted at its middle, but here it counts for every group that it reaches.
        low, high = np.searchsorted(AGE_GROUP_ENDS, self.bands.T)
        ages = [
            f"ages {name}"
            for n, name in enumerate(AGE_GROUPS)
            if ((self.groups["age"] == name) | (low <= n) & (n <= high) & (low < high)).sum()
            < MIN_GROUP_SIZE
        ]
        return ages + [f"{r} {s}" for r in RACES for s in SEXES if pairs[r, s] < MIN_GROUP_SIZE]

    def counts(self) -> str:
        """Return the counts as text that names no file and no person."""
        of_people = f" of {self.people:,} {'person' if self.people == 1 else 'people'}" * bool(
            self.people
        )
        lines = [
            f"Faces: {len(self.ages):,}{of_people}, of which {self.frontal:,} are near frontal and "
            f"{self.held_out:,} are held out."
        ]
        for kind in self.groups:
            tally = ", ".join(f"{name}: {count:,}" for name, count in self._tally(kind).items())
            lines.append(f"  By {kind}: {tally}")
        if estimated := [f"{kind} for {n:,}" for kind, n in self.estimated.items() if n]:
            lines.append(f"Model-labelled, by the estimator: {', '.join(estimated)}.")
        if self.people != 1 and (small_groups := self.small_groups()):
            lines.append(
                f"Thin groups, with under {MIN_GROUP_SIZE} faces: {', '.join(small_groups)}."
            )
        return "\n".join(lines)

    def text(self) -> str:
        """Return the counts, the notes, and the first files that were left out."""
        lines = [self.counts(), *self.notes]
        copies = {name: f"the same picture as {kept}" for name, kept in self.duplicates.items()}
        for heading, files in (("Duplicates, left out", copies), ("Skipped", self.skipped)):
            lines += [f"{heading}: {len(files):,}"] * bool(files)
            lines += [f"  {name}: {why}" for name, why in list(files.items())[:FILES_LISTED]]
            lines += [f"  and {len(files) - FILES_LISTED:,} more, in data.json"] * (
                len(files) > FILES_LISTED
            )
        return "\n".join(lines)

    def as_json(self) -> dict[str, Any]:
        return {
            "faces": len(self.ages),
            "held_out": self.held_out,
            "people": self.people,
            **{kind: self._tally(kind) for kind in self.groups},
            "estimated": self.estimated,
            "thin": self.small_groups(),
            "duplicates": self.duplicates,
            "skipped": self.skipped,
            "notes": self.notes,
        }
