"""The steps from one file's analysis to its summary, shared by photos, clips and sequences."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from agetool.ageing.layout import extended
from agetool.cast.role import Role
from agetool.media.auxiliary import comparison_half
from agetool.media.conversion import exact_picture
from agetool.media.footage import Footage, Frame
from agetool.media.holdout import Holdout, hold_out
from agetool.media.sequences.new_frames import Pixels
from agetool.media.usd import AnimatedMesh, write_usd
from agetool.pipeline.compositor import Compositor, edited_face_counts
from agetool.pipeline.edit_cache import EditCache
from agetool.pipeline.findings import people_summaries, ranges_to_check
from agetool.pipeline.job_settings import JobSettings
from agetool.pipeline.passes import blank_layers, pass_channels
from agetool.pipeline.person_plan import PersonPlan
from agetool.pipeline.request import Target
from agetool.pipeline.retouches import with_retouches
from agetool.pipeline.selection import cast_roles, chosen_roles, sheet_roles, without_children
from agetool.pipeline.summary import FileSummary, Outcome
from agetool.tracking.analysis import Analysis
from agetool.tracking.store import TrackStore
from agetool.tracking.track import Track

MIN_RECOGNISABLE_SIZE = 28  # face size in pixels under which "no match" is reported as "too small"


class FileJob:
    """One change to one analysed file: selects the people, plans their edits, renders frames."""

    compositor: Compositor

    def __init__(
        self,
        footage: Footage,
        analysis: Analysis,
        job_settings: JobSettings,
        target: Target,
        manual_store: TrackStore,
        person_plans: Sequence[PersonPlan] | None = None,
    ) -> None:
        """`manual_store` receives the tracks of any faces that a cast sheet places manually.

        `person_plans` are given where people were chosen across several files.
        """
        self.footage, self._analysis, self._job_settings = footage, analysis, job_settings
        request, models = job_settings.request, job_settings.models
        self.timeline = analysis.timeline
        self._auxiliaries, self.given_plans = request.auxiliaries, person_plans
        self.part = self.timeline.span(request.start, request.end)  # the frames to write
        self.holdout = request.holdout and Holdout(request.holdout, footage)
        if self.holdout:
            self.holdout.check_covers(self.part, self.timeline.stamps)
        if person_plans is None:
            roles = self._roles(target, manual_store)
            roles = without_children(roles, models) if request.only == "adults" else roles
            plans = [PersonPlan.of(role, models) for role in roles]
            person_plans = with_retouches(plans, footage, analysis, models)
        self.person_plans, self._edit_cache = person_plans, EditCache(person_plans, models)
        self._faces = edited_face_counts(person_plans, len(self.timeline))
        self.frames_edited = int(np.count_nonzero(self._faces[self.part.start : self.part.stop]))

    def _roles(self, target: Target, manual_store: TrackStore) -> list[Role]:
        settings, request = self._job_settings, self._job_settings.request
        if target.faces is not None:
            return cast_roles(self._analysis.tracks, target.faces)
        if settings.sheet:
            return sheet_roles(settings.sheet, self.footage, manual_store, settings.models)
        selection = settings.references, settings.excluded, request.only
        retouched = [(self.timeline.last_frame_by(at), path) for at, path in request.retouch]
        roles = chosen_roles(self._analysis.tracks, target.change, *selection, settings.models)
        return [replace(role, retouched=retouched) for role in roles]

    def begin(self, edit_cache: EditCache | None = None) -> None:
        """Start a new compositor, which can render forward from any frame."""
        self._edit_cache, pixels = edit_cache or self._edit_cache, float(np.prod(self._frame_size))
        self.compositor = Compositor(
            self.person_plans, self._edit_cache, self._analysis, pixels, self._job_settings.models
        )

    @cached_property
    def _frame_size(self) -> tuple[float, float]:
        return next(self.footage.frames()).picture().size

    def render(self, number: int, frame: Frame) -> dict[str, Pixels]:
        """Edit the frame in place, and return the auxiliary pictures that were asked for.

        "matte" is (height, width) uint16. "compare" is uint8 RGB, with before and after side by
        side. "passes" holds EXR channels.
        """
        kinds, holdout = self._auxiliaries, self.holdout if self._faces[number] else None
        half = comparison_half(frame.picture()) if "compare" in kinds else None
        before = exact_picture(frame).copy() if holdout or "passes" in kinds else None
        passes = blank_layers(frame.picture()) if "passes" in kinds else {}
        layers = passes | ({"matte": frame.picture().blank()} if "matte" in kinds else {})
        self.compositor.render(number, frame, layers)
        if holdout:
            hold_out(protected := holdout.at(number, frame.stamp), frame.editable(), before)
            for name in layers.keys() - {"u", "v"}:
                hold_out(protected, layers[name])
        pictures: dict[str, Pixels] = {}
        if "matte" in kinds:
            pictures["matte"] = layers["matte"].planes[0].samples
        if half is not None:
            pictures["compare"] = np.hstack([half, comparison_half(frame.picture())])
        if passes and before:
            pictures["passes"] = pass_channels(before, exact_picture(frame), passes)
        return pictures

    def write_meshes(self, path: Path) -> None:
        """Write the tracked mesh of each edited face, numbered as a sequence's frames are."""
        timeline, layout = self.timeline, self._job_settings.models.ageing_model.editor.layout
        numbers = timeline.stamps if timeline.clock.is_numbered else np.arange(len(timeline))

        def frames_of(track: Track) -> Iterator[tuple[int, np.ndarray]]:
            frames = track.part(self.part).frames
            for frame, seen in zip(frames, track.observations(frames.start), strict=False):
                yield int(numbers[frame]), extended(seen.mesh)

        meshes = (
            AnimatedMesh(f"{plan.role.name} {track.name}", frames_of(track))
            for plan in self.person_plans
            for track in plan.tracks
            if track.overlaps(self.part)
        )
        frames = range(numbers[self.part[0]], numbers[self.part[-1]] + 1)
        rate = float(self._job_settings.request.fps or timeline.clock.rate)
        write_usd(path, meshes, layout.points, layout.triangles, self._frame_size, frames, rate)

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
