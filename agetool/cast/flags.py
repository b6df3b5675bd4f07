"""What the last run with a cast sheet flagged, kept beside the sheet for `agetool review`."""

import json
from collections.abc import Iterable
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


def flags_path(sheet: Path) -> Path:
    return sheet.with_suffix(".flags.json")


def write_flags(sheet: Path, output: Path, flags: Iterable[Flag]) -> None:
    """Do nothing if the sheet's folder cannot be written, or if another file has the name."""
    ordered = sorted(flags, key=lambda flag: KINDS.index(flag.kind))
    content = {"agetool_flags": FLAGS_VERSION, "output": str(output.absolute())}
    with suppress(AgetoolError):
        if not flags_path(sheet).exists() or read_flags(sheet)[0]:
            with atomic_write(flags_path(sheet)) as draft:
                draft.write_text(json.dumps(content | {"flags": list(map(asdict, ordered))}))


def read_flags(sheet: Path) -> tuple[Path | None, list[Flag]]:
    """Return the last run's output and flags, or None and none if there was no run."""
    with suppress(OSError, ValueError, TypeError, LookupError):
        content = json.loads(flags_path(sheet).read_bytes())
        if content["agetool_flags"] <= FLAGS_VERSION:
            return Path(content["output"]), [Flag(**flag) for flag in content["flags"]]
    return None, []
