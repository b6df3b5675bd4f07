"""Finding the file that each clip of a timeline shows."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from agetool.errors import AgetoolError
from agetool.media.photos.photo import FORMATS
from agetool.media.sequences import frame_file
from agetool.media.sequences.sequence import SequencePattern
from agetool.media.video.clip import SUFFIXES

MAX_LISTED = 20  # missing files that the error names


def is_sequence(reference: Any) -> bool:
    return hasattr(reference, "frame_zero_padding")


def url_of(reference: Any) -> str:
    """Return where a reference points: for a sequence, at its first file."""
    if is_sequence(reference):
        number = f"{reference.start_frame:0{max(reference.frame_zero_padding, 1)}}"
        return reference.abstract_target_url(number)
    return getattr(reference, "target_url", None) or ""


class MediaFinder:
    """Looks where a timeline says, then by name beside it and anywhere in `folders`."""

    def __init__(self, timeline: Path, folders: Sequence[Path]) -> None:
        self._timeline, self._folders = timeline, folders
        for folder in folders:
            if not folder.exists():
                raise AgetoolError(f"{folder} is missing. Name a folder that holds the media.")

    @cached_property
    def _by_name(self) -> dict[str, set[Path]]:
        paths = [*self._timeline.parent.iterdir(), *self._folders]
        paths += [path for folder in self._folders for path in folder.rglob("*")]
        found = defaultdict[str, set[Path]](set)
        for path in paths:
            if path.suffix.lower() in {*SUFFIXES, *FORMATS, *frame_file.SUFFIXES}:
                for name in (path.name, path.stem):
                    found[name.casefold()].add(path.resolve())
        return found

    def stated(self, url: str) -> Path | None:
        """Return the file at this very address, if there is one on this computer."""
        with suppress(ValueError, OSError):
            is_uri = url.lower().startswith("file:")
            paths = [Path.from_uri(url)] if is_uri else [Path(url), Path(unquote(url))]
            paths = [self._timeline.parent / path for path in paths]
            return next((path.resolve() for path in paths if path.is_file()), None)
        return None

    def _find(self, clip: Any) -> Path | None:
        url = url_of(clip.media_reference)
        if path := self.stated(url):
            return path
        reel = clip.metadata.get("cmx_3600", {}).get("reel", "")
        names = [unquote(url).replace("\\", "/").rpartition("/")[2]] if url else [clip.name, reel]
        for name in names:
            if len(paths := sorted(self._by_name.get(name.casefold(), ()))) > 1:
                raise AgetoolError(
                    f"{name} in {self._timeline} could be {paths[0]} or {paths[1]}. Name only "
                    "the folder that holds the right one."
                )
            if paths:
                return paths[0]
        return None

    def find_all(self, clips: Sequence[Any]) -> list[Path]:
        """Return each clip's file, or its sequence's pattern. Raise if any is missing."""
        found = [self._find(clip) for clip in clips]
        pairs = list(zip(clips, found, strict=True))
        missing = [unquote(url_of(c.media_reference)) or c.name for c, path in pairs if not path]
        if names := [repr(name) for name in dict.fromkeys(missing)]:
            more = f", and {len(names) - MAX_LISTED} more" * (len(names) > MAX_LISTED)
            raise AgetoolError(
                f"{self._timeline} uses media that is missing: {', '.join(names[:MAX_LISTED])}"
                f"{more}. Name the folders that hold it, as in `agetool age MEDIA --timeline`."
            )
        return [self._source(clip.media_reference, path) for clip, path in pairs if path]

    def _source(self, reference: Any, file: Path) -> Path:
        if not is_sequence(reference):
            return file
        digits = "#" * max(reference.frame_zero_padding, 1)
        pattern = file.with_name(f"{reference.name_prefix}{digits}{reference.name_suffix}")
        if reference.frame_step != 1 or not SequencePattern.of(pattern):
            raise AgetoolError(
                f"{self._timeline} uses {pattern}, which skips frames or is not a sequence that "
                "agetool reads. Export it as EXR, DPX, PNG or TIFF, with every frame."
            )
        return pattern
