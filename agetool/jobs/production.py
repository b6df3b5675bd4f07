"""One file's way from its analysis to its summary, whatever kind of footage it is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from agetool.ageing.plan import Change
from agetool.cast.sheet import Sheet
from agetool.faces.analysis import Analysis
from agetool.faces.record import Record
from agetool.files import file_digest
from agetool.jobs.casting import Reference, chosen_roles, sheet_roles
from agetool.jobs.findings import people_in, ranges_in
from agetool.jobs.models import Models
from agetool.jobs.request import Request, beyond_defaults
from agetool.jobs.stage import Stage, faces_on
from agetool.jobs.summary import FileSummary, Outcome
from agetool.jobs.wardrobe import Costume, Wardrobe
from agetool.media.drawing import as_shown
from agetool.media.footage import Footage, Frame

RECOGNISABLE = 28  # pixels; a smaller face that does not match says little


@dataclass(frozen=True)
class Brief:
    """A request, with the files that it names read."""

    request: Request
    models: Models
    sheet: Sheet | None
    references: Sequence[Reference]
    excluded: Sequence[Reference]

    @property
    def colorspace(self) -> str | None:
        return self.request.colorspace or (self.sheet.colorspace if self.sheet else None)

    @property
    def settings(self) -> dict[str, object]:
        """All that the user has chosen of the result, other than the change.

        Defaults are left out, so that a release with more options gives the same settings.
        """
        request = replace(self.request, work_dir=None)
        files = {"match": request.match, "exclude": request.exclude}
        files["cast"] = self.sheet.files if self.sheet else ()
        return {
            **beyond_defaults(request),
            "encoding": beyond_defaults(request.encoding),
            **{name: sorted(str(file_digest(p)) for p in paths) for name, paths in files.items()},
            "models": self.models.choices,
        }

    @property
    def conditions(self) -> tuple:
        """And all else that could change a rendered frame by a level."""
        return self.settings, self.models.digest


class Production:
    stage: Stage

    def __init__(
        self, footage: Footage, analysis: Analysis, brief: Brief, change: Change, placed: Record
    ) -> None:
        """`placed` takes the faces that a sheet places by hand."""
        self.footage, self._analysis, self._brief = footage, analysis, brief
        request, self.timeline = brief.request, analysis.timeline
        self._drawings, self.part = request.drawings, self.timeline.span(request.start, request.end)
        if brief.sheet:
            roles = sheet_roles(brief.sheet, footage, placed, brief.models)
        else:
            whom = brief.references, brief.excluded, request.only
            roles = chosen_roles(analysis, change, *whom, brief.models)
        self.costumes = [Costume.of(role, brief.models) for role in roles]
        self._wardrobe = Wardrobe(self.costumes, brief.models)
        faces = faces_on(self.costumes, len(self.timeline))
        self.frames_edited = int(np.count_nonzero(faces[self.part.start : self.part.stop]))

    def begin(self, wardrobe: Wardrobe | None = None) -> None:
        """Set the stage, to render forward from any frame."""
        pixels = float(np.prod(next(self.footage.frames()).picture().size))
        wardrobe = wardrobe or self._wardrobe
        self.stage = Stage(self.costumes, wardrobe, self._analysis, pixels, self._brief.models)

    def render(self, number: int, frame: Frame) -> dict[str, np.ndarray]:
        """Edit the frame, and return the drawings that were asked for."""
        before = as_shown(frame.picture()) if "compare" in self._drawings else None
        matte = frame.picture().blank() if "matte" in self._drawings else None
        self.stage.render(number, frame, matte)
        drawn = {"matte": matte.planes[0].samples} if matte else {}
        if before is not None:
            drawn["compare"] = np.hstack([before, as_shown(frame.picture())])
        return drawn

    def summary(self, output: Path | None, notes: Sequence[str] = ()) -> FileSummary:
        facts = self.costumes, self._analysis, self.part
        return FileSummary(
            self.footage.path,
            output,
            people_in(*facts),
            len(self.part),
            self.frames_edited,
            [*self.footage.notes, *notes],
            ranges=ranges_in(*facts),
            outcome=self._outcome(),
        )

    def _outcome(self) -> Outcome:
        tracks = self._analysis.tracks
        if self.frames_edited:
            return "edited"
        if not tracks:
            return "too small" if self._analysis.has_specks else "no face"
        if not self._brief.references or any(costume.role.change for costume in self.costumes):
            return "left alone"
        is_small = all(track.place_at(track.first).size < RECOGNISABLE for track in tracks)
        return "too small" if is_small else "no match"
