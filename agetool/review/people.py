"""Who is who under one version of a cast sheet, as the page lists them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from agetool.cast.flags import Flag
from agetool.cast.sheet_file import UNDECIDED, SheetFile
from agetool.cast.sheet_settings import TARGET_KEYS
from agetool.jobs.archive.people import ALONE
from agetool.review.libraries import Library

NOT_FACES = ""  # the name under which those are listed, which no person can have
DECIDED = 2.0  # the sureness of a face that the user has confirmed
PAGE, MAX_PEOPLE = 120, 200  # faces or flags, and people, in one answer
SUGGESTIONS, EXAMPLES = 48, 100  # faces to suggest, and the person's own that they are compared to


class People:
    def __init__(self, sheet: SheetFile, library: Library) -> None:
        self.sheet, self._library = sheet, library
        self.faces = defaultdict[str, list[tuple[float, str]]](list)  # each one's sureness and id
        self.names: dict[str, str] = {}  # by face
        self._likeness: dict[str, float] = {}  # of confirmed faces, before they were confirmed
        decisions = sheet.decisions
        for face, name, sureness in library.listing(sheet):
            if face in decisions:
                if decisions[face].not_a_face:
                    continue
                if decisions[face].person:
                    self._likeness[face], sureness = sureness, DECIDED
            self.faces[name].append((sureness, face))
            self.names[face] = name
        self._not_faces = [(0.0, face) for face, each in decisions.items() if each.not_a_face]

    def reference(self, name: str) -> str:
        """Return the most typical face. That is not known of one that was a group by itself."""
        pairs = ((self._likeness.get(face, sureness), face) for sureness, face in self.faces[name])
        return max((s < ALONE, s, face) for s, face in pairs)[2]

    def known(self, name: str) -> bool:
        return name in self.faces or name in self.sheet.people

    def spelling(self, typed: str) -> str:
        """Return the person whom a name means, in any case, or else the name as it is."""
        names = (name for name in self.sheet.people if name.casefold() == typed.casefold())
        name = typed if typed in self.sheet.people else next(names, None)
        return self.sheet.owner_of(name) if name else typed

    def overview(self, search: str) -> dict[str, Any]:
        """List the people who have an age first, and then those who are seen most."""
        sheet, wanted = self.sheet, search.casefold()
        targets = {name: _target(sheet.table_for(name).content) for name in sheet.people}
        names = [name for name in self.faces if wanted in name.casefold()]
        names.sort(key=lambda name: (not targets.get(name), -len(self.faces[name])))
        people = [
            {
                "name": n,
                "count": len(self.faces[n]),
                "face": self.reference(n),
                "target": targets.get(n),
            }
            for n in names[:MAX_PEOPLE]
        ]
        return {"people": people, "total": len(names), "notFaces": len(self._not_faces)}

    def person(self, name: str, offset: int) -> dict[str, Any]:
        """List a person's faces, the least sure first."""
        faces = sorted(self._not_faces if name == NOT_FACES else self.faces.get(name, ()))
        cards = [self.card(face) | {"sureness": s} for s, face in faces[offset : offset + PAGE]]
        reference = self.card(self.reference(name)) if faces and name != NOT_FACES else None
        return {"faces": cards, "total": len(faces), "reference": reference}

    def card(self, face: str) -> dict[str, Any]:
        decision, info = self.sheet.decisions.get(face, UNDECIDED), self._library.info(face)
        return {
            "id": face,
            "person": self.names.get(face, NOT_FACES),
            "label": info.label,
            "frames": [info.frames[0], info.frames[-1], info.frame],
            "confirmed": bool(decision.person),
            "left": decision.leave,
            "own": bool(decision.settings),
        }

    def similar(self, name: str, faces: Sequence[str], units: np.ndarray) -> list[dict[str, Any]]:
        """List the other faces that are most like this person's. `units` has a row for each."""
        own = {face for _, face in sorted(self.faces.get(name, ()))[-EXAMPLES:]}
        if not len(examples := units[[row for row, face in enumerate(faces) if face in own]]):
            return []
        mean = examples.mean(0)
        likeness = (units @ examples.T).max(1) + units @ (mean / np.linalg.norm(mean))
        others = (
            face
            for face in map(faces.__getitem__, np.argsort(-likeness))
            if self.names.get(face, name) != name
            and not self.sheet.decisions.get(face, UNDECIDED).person
        )
        return [self.card(face) for face in islice(others, SUGGESTIONS)]

    def open_flags(self, flags: Sequence[Flag]) -> list[Flag]:
        """Return the flags that the user has not dealt with."""

        def is_open(flag: Flag) -> bool:
            decision = self.sheet.decisions.get(flag.face, UNDECIDED)
            is_settled = decision.person and flag.kind in ("unsure", "doubtful")
            is_there = not flag.face or flag.face in self.names
            return is_there and not (decision.accepted or decision.leave or is_settled)

        return list(filter(is_open, flags))


def _target(settings: dict[str, Any]) -> str | None:
    key = next((key for key in TARGET_KEYS if key in settings), None)
    return key and ("changing age" if key == "ages" else f"{key} {settings[key]}")
