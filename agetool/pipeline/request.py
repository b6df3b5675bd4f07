"""What was asked of `age`, checked before any work is done."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from fractions import Fraction
from pathlib import Path
from typing import Any

from agetool.cast.archive_sheet import CastFace
from agetool.cast.change import Change
from agetool.errors import AgetoolError
from agetool.files import file_digest
from agetool.media.timeline import Moment
from agetool.media.video.codecs import Encoding
from agetool.pipeline.unchanged import UNCHANGED_MODES

MAX_AGES = 30  # target ages in one run


def non_default_fields(options: Any) -> dict[str, object]:
    """Return the fields of a dataclass that are not at their defaults."""
    values = ((field, getattr(options, field.name)) for field in fields(options))
    return {field.name: value for field, value in values if value != field.default}


def settings_of(change: Change) -> dict[str, object]:
    """Return what identifies a change in cached work. Its files count by their content."""
    digests: dict[object, str | None] = {str(path): file_digest(path) for path in change.files}
    return {
        name: list(map(digests.get, change.like)) if name == "like" else digests.get(str(v), v)
        for name, v in non_default_fields(change).items()
    }


@dataclass(frozen=True)
class Target:
    """One output to write, and the change that it shows."""

    output: Path
    change: Change
    # Where to copy a clip that needs no edit, since `output` may name another container.
    unedited_output: Path | None = None
    faces: Sequence[CastFace] | None = None  # from an archive's sheet, in place of the change


@dataclass(frozen=True)
class Request:
    """The options of `age` that apply to every file and every target age."""

    encoding: Encoding
    cast: Path | None = None
    match: Sequence[Path] = ()
    exclude: Sequence[Path] = ()
    only: str | None = None
    start: Moment | None = None
    end: Moment | None = None
    matte: Path | None = None
    compare: Path | None = None
    colorspace: str | None = None
    work_dir: Path | None = None
    unchanged: str = "copy"
    passes: Path | None = None
    mesh: Path | None = None
    holdout: Path | None = None
    retouch: Sequence[tuple[Moment, Path]] = ()
    fps: Fraction | None = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.cast, self.match, self.only == "largest"))) > 1:
            raise AgetoolError(
                "--cast, --match and --only largest each say whom to edit. Give one."
            )
        if self.cast and self.exclude:
            raise AgetoolError("A cast sheet says whom to leave alone. Leave out --except.")
        if self.cast and self.retouch:
            raise AgetoolError(f"With --cast, `retouch` goes in {self.cast}. Leave out --retouch.")
        if self.unchanged not in UNCHANGED_MODES:
            raise AgetoolError(
                f"--unchanged cannot be {self.unchanged}. Choose {', '.join(UNCHANGED_MODES)}."
            )
        if self.only not in (None, "largest", "adults"):
            raise AgetoolError(
                f"--only cannot be {self.only}. Choose largest or adults, or use --match."
            )

    @property
    def auxiliaries(self) -> dict[str, Path]:
        """The paths of the extra pictures that were asked for, by the option's name."""
        named = {"matte": self.matte, "compare": self.compare, "passes": self.passes}
        return {kind: path for kind, path in named.items() if path}

    @property
    def extra_outputs(self) -> list[Path]:
        return [*self.auxiliaries.values(), *filter(None, [self.mesh])]

    @property
    def options_for_one_file(self) -> set[str]:
        """Those that were given, as the command line names them."""
        names = "start end matte compare passes mesh holdout retouch fps"
        return {f"--{name}" for name in names.split() if getattr(self, name)}

    @property
    def files(self) -> list[Path]:
        """The inputs that it names. The holdout may be a sequence's pattern."""
        named = self.cast, self.holdout, *(path for _, path in self.retouch)
        return [*self.match, *self.exclude, *filter(None, named)]
