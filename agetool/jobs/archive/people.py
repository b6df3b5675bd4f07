"""Grouping an archive's new faces, without moving any face that has a group already."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from agetool.cast.archive_sheet import ArchiveSheet
from agetool.cast.catalogue import Catalogue, Member
from agetool.cast.sheet_file import UNDECIDED
from agetool.faces.recognise import Thresholds
from agetool.faces.similarity import MeanEmbedding
from agetool.tracking.clustering import clustered, directions

ALONE = 1.0  # the sureness of a face that is named in its file, or is a group by itself


@dataclass
class FaceGroup:
    """Faces that are taken for one person. A `key` says that the group is not new.

    It is a group's number, a name in the files' XMP, or the person to whom the user gave the faces.
    """

    identity: MeanEmbedding
    moments: set[tuple[str, int]]
    total: np.ndarray  # the sum of its faces' `directions`
    least: float  # the mean similarity to another group's faces, under which it stays apart
    count: int = 1
    new: list[Member] = field(default_factory=list)
    key: tuple[str, int | str] | None = None

    def __add__(self, other: FaceGroup) -> FaceGroup:
        self.identity += other.identity
        self.moments |= other.moments
        self.total, self.count = self.total + other.total, self.count + other.count
        self.new += other.new
        self.key = self.key or other.key
        return self

    def likeness(self, mean: np.ndarray, identity: MeanEmbedding) -> float:
        """Return the mean similarity of its faces to those whose mean direction is given."""
        commonness = self.identity.embeddings.commonness + identity.embeddings.commonness
        return float(self.total @ mean / self.count - commonness.item() / 2)

    def excludes(self, other: FaceGroup) -> bool:
        """Its mean alone will not do: that of many photos drifts toward everyone's."""
        if (self.key and other.key) or not self.moments.isdisjoint(other.moments):
            return True
        return self.likeness(other.total / other.count, other.identity) < self.least


def group_new_faces(
    catalogue: Catalogue, sheet: ArchiveSheet, thresholds: Thresholds
) -> list[tuple[str, int]]:
    """Give each new face a group. Return the new groups that belong to people in the sheet."""
    if not any(not member.group for member in catalogue.members()):
        return []
    groups = clustered(list(_starting_groups(catalogue, sheet, thresholds.same)), thresholds.match)
    gained = []
    for group in sorted((each for each in groups if each.new), key=lambda each: -len(each.new)):
        kind, value = group.key or ("", "")
        number = (
            int(value)
            if kind == "group"
            else catalogue.new_group(str(value) if kind == "name" else None)
        )
        gained += [(str(value), number)] * (kind == "person")
        catalogue.set_groups((number, _sureness(m, group), m.number) for m in group.new)
    return gained


def _starting_groups(
    catalogue: Catalogue, sheet: ArchiveSheet, least: float
) -> Iterator[FaceGroup]:
    numbers = {name.casefold(): number for number, name in catalogue.named_groups().items()}
    spellings, known = dict[str, str](), dict[tuple[str, int | str], FaceGroup]()
    for member in catalogue.members():
        (unit,) = directions(member.identity.embeddings)
        group = FaceGroup(member.identity, {member.moment}, unit, least)
        group.new += [member] * (not member.group)
        name, person = (member.name or "").casefold(), sheet.decided_person(member.id)
        if member.group and sheet.decisions.get(member.id, UNDECIDED).not_a_face:
            continue
        if member.group:
            is_moved = person and person != sheet.name_of_group(member.group)
            group.key = ("person", person) if person and is_moved else ("group", member.group)
        elif name in numbers:
            group.key = "group", numbers[name]
        elif member.name:
            group.key = "name", spellings.setdefault(name, member.name)
        if group.key:
            known[group.key] = known[group.key] + group if group.key in known else group
        else:
            yield group
    yield from known.values()


def _sureness(member: Member, group: FaceGroup) -> float:
    """Return the mean similarity of a face to the others in its group."""
    if member.name or group.count == 1:
        return ALONE
    (unit,) = directions(member.identity.embeddings)
    rest = replace(group, total=group.total - unit, count=group.count - 1)
    return rest.likeness(unit, member.identity)
