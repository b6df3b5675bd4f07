"""One file's way from its analysis to its summary, whatever kind of footage it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from agetool.cast.sheet import Sheet
from agetool.faces.analysis import Analysis
from agetool.faces.record import Record
from agetool.jobs.casting import Reference, chosen_roles, sheet_roles
from agetool.jobs.models import Models
from agetool.jobs.report import people_in, ranges_in
from agetool.jobs.request import Request
from agetool.jobs.stage import Stage
from agetool.jobs.summary import FileSummary
from agetool.jobs.wardrobe import Costume
from agetool.media.drawing import as_shown
from agetool.media.footage import Footage, Frame


@dataclass(frozen=True)
class Brief:
    """A request, with the files that it names read."""

    request: Request
    models: Models
    sheet: Sheet | None
    references: Sequence[Reference]

    @property
    def colorspace(self) -> str | None:
        return self.request.colorspace or (self.sheet.colorspace if self.sheet else None)

    @property
    def conditions(self) -> tuple:
        """All that decides the rendered frames, other than the footage."""
        files = self.sheet.files if self.sheet else self.request.match
        return self.request, self.models.digest, [path.read_bytes() for path in files]


class Production:
    def __init__(self, footage: Footage, analysis: Analysis, brief: Brief, placed: Record) -> None:
        """`placed` takes the faces that a sheet places by hand."""
        request, models = brief.request, brief.models
        self._footage, self._analysis, self._drawings = footage, analysis, request.drawings
        self.part = analysis.timeline.span(request.start, request.end)
        if brief.sheet:
            roles = sheet_roles(brief.sheet, footage, placed, models)
        else:
            assert request.change
            roles = chosen_roles(analysis, request.change, brief.references, request.only, models)
        self._costumes = [Costume.of(role, models) for role in roles]
        width, height = footage.frame_at(0).size
        self.stage = Stage(self._costumes, analysis, width * height, models)
        self.frames_edited = int(
            np.count_nonzero(self.stage.faces[self.part.start : self.part.stop])
        )

    def render(self, number: int, frame: Frame) -> dict[str, np.ndarray]:
        """Edit the frame, and return the drawings that were asked for."""
        before = as_shown(frame.picture()) if "compare" in self._drawings else None
        matte = frame.picture().blank() if "matte" in self._drawings else None
        self.stage.render(number, frame, matte)
        drawn = {"matte": matte.planes[0].samples} if matte else {}
        if before is not None:
            drawn["compare"] = np.hstack([before, as_shown(frame.picture())])
        return drawn

    def summary(self, output: Path, notes: Sequence[str] = ()) -> FileSummary:
        facts = self._costumes, self._analysis, self.part
        return FileSummary(
            self._footage.path,
            output,
            people_in(*facts),
            len(self.part),
            self.frames_edited,
            [*self._footage.notes, *notes],
            ranges=ranges_in(*facts),
        )
