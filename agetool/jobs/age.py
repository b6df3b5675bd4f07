"""Ageing a clip, a photo or a folder of them."""

from pathlib import Path

from agetool.ageing.plan import Change
from agetool.errors import AgetoolError
from agetool.jobs.clip import age_clip
from agetool.jobs.models import Models
from agetool.jobs.paths import check_input, is_photo, pair_up
from agetool.jobs.photo import age_photo
from agetool.jobs.summary import FileSummary, Summary
from agetool.media.encode import Encoding
from agetool.progress import Progress, silent


def age(
    source: str | Path,
    output: str | Path,
    change: Change,
    *,
    encoding: Encoding | None = None,
    models: Models | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Summary:
    """Make every face in `source` older or younger, and write the result to `output`.

    Raises `AgetoolError`. In a folder, a file that fails is listed with its `error` instead.
    """
    source, encoding = Path(source), encoding or Encoding()
    pairs = pair_up(source, Path(output), overwrite, encoding.lossless)
    models = models or Models()
    files: list[FileSummary] = []
    for path, target in pairs:
        if source.is_dir():
            progress("Files", len(files), len(pairs))
        try:
            check_input(path)
            if is_photo(path):
                files.append(age_photo(path, target, change, models))
            else:
                files.append(age_clip(path, target, change, encoding, models, progress))
        except AgetoolError as error:
            if not source.is_dir():
                raise
            files.append(FileSummary(path, None, error=str(error)))
    return Summary(files, models.device, models.detector_name)
