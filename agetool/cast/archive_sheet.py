"""Reading the cast sheet of an archive. docs/people.md describes its keys."""

import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from agetool.cast.catalogue import CataloguedFace
from agetool.cast.change import Change
from agetool.cast.role import Role, default_name
from agetool.cast.sheet_file import UNDECIDED, SheetFile
from agetool.cast.sheet_settings import SETTING_KEYS, TIMED_KEYS
from agetool.faces.landmarks import Placement
from agetool.networks.specs import OLDEST

PERSON_KEYS = (*(key for key in SETTING_KEYS if key not in TIMED_KEYS), "born", "groups", "same_as")
BIRTH_YEARS = 1700, 2200
# A date agrees with a face if the ages differ by under these years plus this share of the age.
DATE_TOLERANCE = 6, 0.25


@dataclass(frozen=True)
class CastFace:
    """What an archive's sheet asks for one face of one file. It goes to a worker as JSON."""

    id: str
    name: str
    frame: int  # in which it has this place
    place: Placement
    age: float  # as estimated
    change: Change | None
    look: str | None = None  # the path of a saved person
    note: str = ""  # why it has no change, if the user said so
    flags: tuple[tuple[str, str], ...] = ()  # each a `Range.kind` and a reason

    @classmethod
    def parsed(cls, fields: dict[str, Any]) -> CastFace:
        """Undo `asdict`."""
        face = cls(**fields)
        change = fields["change"] and Change(**fields["change"])
        flags = tuple(map(tuple, fields["flags"]))
        return replace(face, place=Placement(**fields["place"]), change=change, flags=flags)

    def in_frame(self, frame: int) -> CastFace:
        return replace(self, frame=frame)


class ArchiveSheet(SheetFile):
    """A validated sheet of the people in a folder, whose faces are in a `Catalogue`."""

    def __init__(self, path: Path, text: str | None = None) -> None:
        super().__init__(path, text, PERSON_KEYS)
        self._names: dict[int, str] = {}  # by group
        for name, person in self.people.items():
            for group in self.groups_of(name):
                if self._names.setdefault(group, owner := self.owner_of(name)) != owner:
                    raise person.mistake("groups", f"Group {group} is listed twice. Keep one.")
        self.files = [path]
        self._role = cache(self._role_of)
        self.roles = [self._role(name, "") for name in self.people if self.owner_of(name) == name]
        for face, decision in self.decisions.items():
            self.decided_person(face)
            if decision.settings:
                self.roles.append(self._role(self.decided_person(face) or "", face))

    def groups_of(self, name: str) -> list[int]:
        """Return a person's own groups. Without any, `person-7` has group 7."""
        person = self.people.get(name)
        if not person or "groups" not in person:
            return [int(number) for number in re.findall(r"^person-([0-9]{1,9})$", name)]
        if not all(re.fullmatch("[0-9]{1,9}", str(entry)) for entry in person.entries("groups")):
            raise person.mistake("groups", "Give the numbers that the scan wrote, such as [3, 12].")
        return list(map(int, person.entries("groups")))

    def is_untouched(self, name: str) -> bool:
        """Say whether a person has the name that a scan gave them, and no settings."""
        is_default = re.fullmatch(r"person-\d+", name)
        return bool(is_default) and self.table_for(name).content.keys() <= {"groups"}

    def name_of_group(self, group: int) -> str:
        if name := self._names.get(group):
            return name
        name = default_name(group - 1)
        return self.owner_of(name) if name in self.people else name

    def name_of(self, face: str, group: int) -> str:
        return self.decided_person(face) or self.name_of_group(group)

    def _role_of(self, name: str, face: str) -> Role:
        settings = self.settings_for(name, face)
        role = settings.applied_to(Role(name, ()))
        self.files += settings.files
        if "born" in (table := self.table_for(name)):
            table.number("born", *BIRTH_YEARS)
        return role

    def cast(
        self, face: CataloguedFace, sure: float, trial: dict[str, Any] | None = None
    ) -> CastFace | None:
        """Return what is asked for a face, or None if it is no face.

        One whose `sureness` is under `sure` is flagged. `trial` overrides the sheet's settings.
        """
        decision, name = self.decisions.get(face.id, UNDECIDED), self.name_of(face.id, face.group)
        plain = CastFace(face.id, name, face.frame, face.place, face.age, None)
        if decision.not_a_face or decision.leave:
            return None if decision.not_a_face else replace(plain, note="the cast sheet says so")
        if trial:
            change = self.settings_for(name, face.id, trial).applied_to(Role(name, ())).change
        elif name in self.people or decision.settings:
            change = self._role(name, face.id if decision.settings else "").change
        else:
            change = None
        if not change:
            return plain
        flags, table = [], self.table_for(name)
        if face.sureness < sure and not decision.person:
            flags.append(("unsure", "may be someone else"))
        has_own_age = "from" in (trial or {}) or (decision.settings and "from" in decision.settings)
        if "born" in table and face.year and not has_own_age:
            age = face.year - table.number("born", *BIRTH_YEARS) - 0.5  # born in mid-year
            if -1 < age <= OLDEST and abs(age - face.age) < DATE_TOLERANCE[0] + DATE_TOLERANCE[
                1
            ] * min(age, face.age):
                change = replace(change, source_age=round(max(age, 0), 1))
            else:
                why = (
                    f"looks {face.age:.0f}, but is {age:.0f} by the file's date, which was not used"
                )
                flags.append(("date", why))
        look = str((self.path.parent / table.text("look")).absolute()) if "look" in table else None
        return replace(plain, change=change, look=look, flags=tuple(flags))
