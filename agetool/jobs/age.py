"""Ageing a clip, a sequence, a photo or a folder."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from agetool.ageing.plan import Change
from agetool.cast.sheet import Sheet
from agetool.errors import AgetoolError
from agetool.jobs.analyse import open_footage
from agetool.jobs.casting import Reference
from agetool.jobs.film import age_film
from agetool.jobs.models import Models
from agetool.jobs.paths import check_input, pair_up
from agetool.jobs.photo import age_photo
from agetool.jobs.production import Brief
from agetool.jobs.request import Request
from agetool.jobs.summary import FileSummary, Summary
from agetool.media.codecs import Encoding
from agetool.media.photo import Photo
from agetool.progress import Progress, silent
from agetool.times import Moment


def age(
    source: str | Path,
    output: str | Path,
    change: Change | None = None,
    *,
    cast: str | Path | None = None,
    match: str | Path | Sequence[str | Path] = (),
    only: str | None = None,
    start: str | float | None = None,
    end: str | float | None = None,
    matte: str | Path | None = None,
    compare: str | Path | None = None,
    colorspace: str | None = None,
    work_dir: str | Path | None = None,
    encoding: Encoding | None = None,
    models: Models | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Summary:
    """Make the faces in `source` older or younger, and write the result to `output`.

    Raises `AgetoolError`. In a folder, a file that fails is listed with its `error` instead.
    """
    request = Request(
        change,
        encoding or Encoding(),
        _path(cast),
        as_paths(match),
        only and only.lower(),
        None if start is None else Moment.of(start, "--start"),
        None if end is None else Moment.of(end, "--end"),
        _path(matte),
        _path(compare),
        colorspace,
        _path(work_dir),
    )
    source = Path(source)
    pairs = pair_up(source, Path(output), request, overwrite)
    with ExitStack() as stack:
        sheet = Sheet(request.cast) if request.cast else None
        if sheet:
            stack.enter_context(closing(sheet.analysis.record))
            if not any(role.change for role in sheet.roles):
                raise AgetoolError(
                    f"{sheet.path} gives nobody an age. Give someone `to = 70`, say."
                )
        models = models or Models()
        brief = Brief(
            request, models, sheet, [Reference.read(path, models) for path in request.match]
        )
        files: list[FileSummary] = []
        for path, target in pairs:
            if source.is_dir():
                progress("Files", len(files), len(pairs))
            try:
                files.append(_age_file(path, target, brief, progress))
            except AgetoolError as error:
                if not source.is_dir():
                    raise
                files.append(FileSummary(path, None, error=str(error)))
    return Summary(files, models.device, models.detector_name)


def as_paths(given: str | Path | Sequence[str | Path]) -> tuple[Path, ...]:
    return tuple(map(Path, [given] if isinstance(given, str | Path) else given))


def _path(given: str | Path | None) -> Path | None:
    return None if given is None else Path(given)


def _age_file(source: Path, output: Path, brief: Brief, progress: Progress) -> FileSummary:
    check_input(source)
    footage = open_footage(source, brief.colorspace)
    if isinstance(footage, Photo):
        return age_photo(footage, output, brief)
    return age_film(footage, output, brief, progress)
