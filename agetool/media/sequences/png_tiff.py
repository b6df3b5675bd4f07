"""PNG and TIFF frames, through the photos' readers and writers."""

from dataclasses import replace
from pathlib import Path

from agetool.errors import AgetoolError, UnsupportedFileError
from agetool.media.photos.photo import Photo
from agetool.media.sequences.frame_file import DAMAGED, REC709, FrameHeader, UnreadableError


class PngOrTiff:
    """A `FrameFile` for PNG and TIFF."""

    def __init__(self, path: Path) -> None:
        try:
            self._photo = Photo(path)
            page, *others = self._photo.pages
        except UnsupportedFileError as error:
            raise UnreadableError(str(error).replace(str(path), "it").rstrip(".")) from error
        except AgetoolError as error:
            raise UnreadableError(DAMAGED) from error
        if others:
            raise UnreadableError("it holds several pictures. Export one for each frame")
        page.aspect, self.header = self._photo.pixel_aspect, FrameHeader(page.colorspace)
        picture = page.editable()
        self.picture = picture if page.is_ycc else replace(picture, to_ycc=REC709)

    def save(self, path: Path) -> None:
        self._photo.write(path)
