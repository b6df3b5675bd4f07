"""One file's way from its analysis to its summary, whatever kind of footage it is."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from agetool.cast.change import Change
from agetool.media.auxiliary import as_shown
from agetool.media.footage import Footage, Frame
from agetool.pipeline.compositor import Compositor, edited_face_counts
from agetool.pipeline.edit_cache import EditCache
from agetool.pipeline.findings import people_in, ranges_in
from agetool.pipeline.job_settings import JobSettings
from agetool.pipeline.person_plan import PersonPlan
from agetool.pipeline.selection import chosen_roles, sheet_roles
from agetool.pipeline.summary import FileSummary, Outcome
from agetool.tracking.analysis import Analysis
from agetool.tracking.store import TrackStore

RECOGNISABLE = 28  # pixels; a smaller face that does not match says little


class FileJob:
    compositor: Compositor

    def __init__(
        self,
        footage: Footage,
        analysis: Analysis,
        job_settings: JobSettings,
        change: Change,
        placed: TrackStore,
    ) -> None:
        """`placed` takes the faces that a sheet places by hand."""
        self.footage, self._analysis, self._job_settings = footage, analysis, job_settings
        request, self.timeline = job_settings.request, analysis.timeline
        self._auxiliaries, self.part = (
            request.auxiliaries,
            self.timeline.span(request.start, request.end),
        )
        if job_settings.sheet:
            roles = sheet_roles(job_settings.sheet, footage, placed, job_settings.models)
        else:
            whom = job_settings.references, job_settings.excluded, request.only
            roles = chosen_roles(analysis, change, *whom, job_settings.models)
        self.person_plans = [PersonPlan.of(role, job_settings.models) for role in roles]
        self._edit_cache = EditCache(self.person_plans, job_settings.models)
        faces = edited_face_counts(self.person_plans, len(self.timeline))
        self.frames_edited = int(np.count_nonzero(faces[self.part.start : self.part.stop]))

    def begin(self, edit_cache: EditCache | None = None) -> None:
        """Set the stage, to render forward from any frame."""
        pixels = float(np.prod(next(self.footage.frames()).picture().size))
        edit_cache = edit_cache or self._edit_cache
        self.compositor = Compositor(
            self.person_plans, edit_cache, self._analysis, pixels, self._job_settings.models
        )

    def render(self, number: int, frame: Frame) -> dict[str, np.ndarray]:
        """Edit the frame, and return the drawings that were asked for."""
        before = as_shown(frame.picture()) if "compare" in self._auxiliaries else None
        matte = frame.picture().blank() if "matte" in self._auxiliaries else None
        self.compositor.render(number, frame, matte)
        drawn = {"matte": matte.planes[0].samples} if matte else {}
        if before is not None:
            drawn["compare"] = np.hstack([before, as_shown(frame.picture())])
        return drawn

    def summary(self, output: Path | None, notes: Sequence[str] = ()) -> FileSummary:
        facts = self.person_plans, self._analysis, self.part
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
            return "too small" if self._analysis.has_tiny_faces else "no face"
        if not self._job_settings.references or any(
            person_plan.role.change for person_plan in self.person_plans
        ):
            return "left alone"
        is_small = all(track.place_at(track.first).size < RECOGNISABLE for track in tracks)
        return "too small" if is_small else "no match"
