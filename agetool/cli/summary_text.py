"""A file's summary, in words."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from agetool.pipeline.summary import USERS_NOTE, FileSummary, Person

MAX_LISTED = 12  # people or files that are described one by one
MAX_RANGES = 30  # frame ranges listed, of each kind
HEADINGS = {"skipped": "Left unchanged"}  # where a kind's own name would mislead


def counted(number: int, thing: str) -> str:
    """Return "1 file", "2 files" or "2 people"."""
    return f"{number} {thing if number == 1 else 'people' if thing == 'person' else thing + 's'}"


class Tally:
    """Counts files by outcome. Its `str` is the line that sums up a run."""

    def __init__(self) -> None:
        self._outcomes, self._before, self.failed = Counter[str](), 0, 0
        self._doubtful = self._noted = 0

    def add(self, file: FileSummary) -> None:
        self._outcomes[file.outcome] += 1
        self._before += file.done_before
        self._doubtful += bool(file.doubts)
        self._noted += bool(file.remarks and not file.error)
        self.failed += bool(file.error)

    def __str__(self) -> str:
        counts = ", ".join(f"{count} {outcome}" for outcome, count in self._outcomes.most_common())
        more = {
            "done before": self._before,
            "with doubtful faces": self._doubtful,
            "with notes to check": self._noted,
        }
        rest = ", ".join(f"{count} {what}" for what, count in more.items() if count)
        return (
            f"{counted(self._outcomes.total(), 'file')}: {counts}."
            + f" Of these, {rest}." * bool(rest)
        )


def summary_lines(file: FileSummary, quiet: bool, is_one_of_many: bool) -> Iterator[str]:
    """Yield the lines to print. Whatever differs from the request is included even if quiet."""
    if file.outcome == "to do":
        yield f"Would write {file.output} from {file.input}: {file.asked}."
    elif file.error:
        yield f"Error: {file.error}"
    elif file.is_users:
        yield f"{file.output}: {USERS_NOTE}"
    elif not file.done_before:
        if not is_one_of_many:
            yield from _people(file, quiet)
        else:
            yield from (f"{file.input}: {sentence}" for sentence in file.held_back)
        yield from _ranges(file, ("damaged", "doubtful") if quiet or is_one_of_many else None)
        yield from (f"{file.output or file.input}: {note}" for note in file.notes)


def _people(file: FileSummary, quiet: bool) -> Iterator[str]:
    people: dict[str, list[Person]] = {}
    for face in file.people:
        people.setdefault(face.name, []).append(face)
    edited = sum(any(face.edited for face in faces) for faces in people.values())
    if not people:
        found = (
            "Only faces too small to edit were" if file.outcome == "too small" else "No face was"
        )
        yield f"{found} found in {file.input}." + f" {file.output} is unedited." * bool(file.output)
    elif file.outcome == "no match":
        whom = counted(len(people), "person")
        yield f"Of {whom} in {file.input}, nobody surely matches --match. Try another reference."
    elif not quiet or not edited or any(face.floored for face in file.people):
        frames = f", in {file.frames_edited} of {file.frames} frames" if file.frames > 1 else ""
        everyone = counted(len(people), "person")
        yield f"{file.output or file.input}: edited {edited} of {everyone}{frames}."
        for number, (name, faces) in enumerate(people.items(), 1):
            is_edited, is_floored = any(f.edited for f in faces), any(f.floored for f in faces)
            if (
                is_floored
                or (not edited and number <= MAX_LISTED and faces[0].note)
                or (is_edited and not quiet and (edited <= MAX_LISTED or number <= MAX_LISTED))
            ):
                yield f"  {name}: {_outcome(faces)}"


def _outcome(faces: list[Person]) -> str:
    if not (edited := [face for face in faces if face.edited]):
        return f"{next(face.note for face in faces if face.note)}."
    notes = dict.fromkeys(
        face.note if face.edited else f"track {face.track} {face.note}"
        for face in faces
        if face.floored
    )
    return (
        "; ".join([f"from {edited[-1].source_age:.0f} to {edited[-1].target_age:.0f}", *notes])
        + "."
    )


def _ranges(file: FileSummary, kinds: tuple[str, ...] | None) -> Iterator[str]:
    for kind, group in groupby(sorted(file.ranges, key=lambda r: r.kind), key=lambda r: r.kind):
        if (kinds and kind not in kinds) or (file.frames == 1 and kind == "skipped"):
            continue
        ranges = list(group)
        yield f"{HEADINGS.get(kind, kind.capitalize())} in {file.input}:"
        for each in ranges[:MAX_RANGES]:
            times = f"{each.start} to {each.end}" if file.frames > 1 and each.start else ""
            yield "  " + "  ".join(filter(None, (times, each.name, each.reason)))
        if len(ranges) > MAX_RANGES:
            yield f"  and {len(ranges) - MAX_RANGES} more, which --json lists."
