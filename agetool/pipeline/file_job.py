"""The steps from one file's analysis to its summary, shared by photos, clips and sequences."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from agetool.cast.change import Change
from agetool.media.auxiliary import comparison_half
from agetool.media.footage import Footage, Frame
from agetool.pipeline.compositor import Compositor, edited_face_counts
from agetool.pipeline.edit_cache import EditCache
from agetool.pipeline.findings import people_summaries, ranges_to_check
from agetool.pipeline.job_settings import JobSettings
from agetool.pipeline.person_plan import PersonPlan
from agetool.pipeline.selection import chosen_roles, sheet_roles
from agetool.pipeline.summary import FileSummary, Outcome
from agetool.tracking.analysis import Analysis
from agetool.tracking.store import TrackStore

MIN_RECOGNISABLE_SIZE = 28  # face size in pixels under which "no match" is reported as "too small"


class FileJob:
    """One change to one analysed file: selects the people, plans their edits, renders frames."""

    compositor: Compositor

    def __init__(
        self,
        footage: Footage,
        analysis: Analysis,
        job_settings: JobSettings,
        change: Change,
        manual_store: TrackStore,
    ) -> None:
        """`manual_store` receives the tracks of any faces that a cast sheet places manually."""
        self.footage, self._analysis, self._job_settings = footage, analysis, job_settings
        request, self.timeline = job_settings.request, analysis.timeline
        self._auxiliaries = request.auxiliaries
        self.part = self.timeline.span(request.start, request.end)  # the frames to write
        if job_settings.sheet:
            roles = sheet_roles(job_settings.sheet, footage, manual_store, job_settings.models)
        else:
            selection = job_settings.references, job_settings.excluded, request.only
            roles = chosen_roles(analysis, change, *selection, job_settings.models)
        self.person_plans = [PersonPlan.of(role, job_settings.models) for role in roles]
        self._edit_cache = EditCache(self.person_plans, job_settings.models)
        faces = edited_face_counts(self.person_plans, len(self.timeline))
        self.frames_edited = int(np.count_nonzero(faces[self.part.start : self.part.stop]))

    def begin(self, edit_cache: EditCache | None = None) -> None:
        """Start a new compositor, which can render forward from any frame."""
        self._edit_cache, pixels = edit_cache or self._edit_cache, float(np.prod(self._frame_size))
        self.compositor = Compositor(
            self.person_plans, self._edit_cache, self._analysis, pixels, self._job_settings.models
        )

    @cached_property
    def _frame_size(self) -> tuple[float, float]:
        return next(self.footage.frames()).picture().size

    def render(self, number: int, frame: Frame) -> dict[str, np.ndarray]:
        """Edit the frame in place, and return the auxiliary pictures that were asked for.

        "matte" is (height, width) uint16. "compare" is uint8 RGB, with before and after side by
        side.
        """
        before = comparison_half(frame.picture()) if "compare" in self._auxiliaries else None
        matte = frame.picture().blank() if "matte" in self._auxiliaries else None
        self.compositor.render(number, frame, matte)
        pictures = {"matte": matte.planes[0].samples} if matte else {}
        if before is not None:
            pictures["compare"] = np.hstack([before, comparison_half(frame.picture())])
        return pictures

    def summary(self, output: Path | None, notes: Sequence[str] = ()) -> FileSummary:
        arguments = self.person_plans, self._analysis, self.part
        return FileSummary(
            self.footage.path,
            output,
            people_summaries(*arguments),
            len(self.part),
            self.frames_edited,
            [*self.footage.notes, *notes],
            ranges=ranges_to_check(*arguments, self._edit_cache, self._frame_size),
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
        is_small = all(track.place_at(track.first).size < MIN_RECOGNISABLE_SIZE for track in tracks)
        return "too small" if is_small else "no match"
