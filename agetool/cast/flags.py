"""What the last run with a cast sheet flagged, kept beside the sheet for `agetool review`."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from agetool.errors import AgetoolError
from agetool.files import atomic_write

FLAGS_VERSION = 1
# Worst first: no result, then the wrong person or age, then a poor look.
KINDS = (
    "failed",
    "kept",
    "jump",
    "unsure",
    "doubtful",
    "date",
    "floor",
    "paint",
    "weak",
    "hair",
    "damaged",
    "profile",
    "faded",
)


@dataclass(frozen=True)
class Flag:
    kind: str  # one of KINDS
    reason: str
    face: str = ""  # as the sheet names it; empty if it concerns a whole file
    frame: int = 0
    where: str = ""  # a file's name, or timecodes


@dataclass(frozen=True)
class LastRun:
    output: Path | None = None  # None if there was no run
    options: Sequence[str] = ()  # of its command, without which a folder's results are not redone
    flags: Sequence[Flag] = ()


def flags_path(sheet: Path) -> Path:
    return sheet.with_suffix(".flags.json")


def write_flags(sheet: Path, output: Path, options: Sequence[str], flags: Iterable[Flag]) -> None:
    """Do nothing if the sheet's folder cannot be written, or if another file has the name."""
    ordered = sorted(flags, key=lambda flag: KINDS.index(flag.kind))
    content = {"agetool_flags": FLAGS_VERSION, "output": str(output.absolute()), "options": options}
    with suppress(AgetoolError):
        if not flags_path(sheet).exists() or last_run(sheet).output:
            with atomic_write(flags_path(sheet)) as draft:
                draft.write_text(json.dumps(content | {"flags": list(map(asdict, ordered))}))


def last_run(sheet: Path) -> LastRun:
    with suppress(OSError, ValueError, TypeError, LookupError):
        content = json.loads(flags_path(sheet).read_bytes())
        if content["agetool_flags"] <= FLAGS_VERSION:
            flags = [Flag(**flag) for flag in content["flags"]]
            return LastRun(Path(content["output"]), list(map(str, content["options"])), flags)
    return LastRun()
