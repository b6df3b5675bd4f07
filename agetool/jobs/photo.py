"""Ageing one photo."""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from agetool.errors import AgetoolError
from agetool.files import atomic_write
from agetool.media.photos.photo import Photo, save_picture
from agetool.media.sequences.frame_file import FrameHeader
from agetool.media.sequences.new_frames import write_new_frame
from agetool.pipeline.analyse import analyse_photo
from agetool.pipeline.edit_cache import EditCache
from agetool.pipeline.file_job import FileJob
from agetool.pipeline.job_settings import JobSettings
from agetool.pipeline.person_plan import PersonPlan
from agetool.pipeline.request import Target
from agetool.pipeline.summary import FileSummary
from agetool.pipeline.unchanged import copy_or_link
from agetool.tracking.analysis import Analysis
from agetool.tracking.store import TrackStore


class PhotoJob:
    """A photo that has been analysed and planned, and is rendered by `finish`.

    The two steps are separate so that an archive can batch the edits of several photos.
    """

    def __init__(
        self,
        photo: Photo,
        targets: Sequence[Target],
        job_settings: JobSettings,
        analysis: Analysis | None = None,
        person_plans: Sequence[PersonPlan] | None = None,
    ) -> None:
        """The last two are given where people were chosen across several files."""
        self._photo, self._request = photo, job_settings.request
        for target in targets:
            photo.check_fits(target.output)
        if job_settings.request.auxiliaries and len(photo.pages) > 1:
            raise AgetoolError(
                f"{photo.path} has several pictures, and a matte, passes or a comparison would "
                "show one. Leave them out, or save it as a clip."
            )
        analysis = analysis or (
            job_settings.sheet.analysis
            if job_settings.sheet
            else analyse_photo(photo, job_settings.models)
        )
        self._file_jobs = [
            (
                target,
                FileJob(photo, analysis, job_settings, target, TrackStore(), person_plans),
            )
            for target in targets
        ]

    @property
    def person_plans(self) -> list[PersonPlan]:
        return [
            person_plan for _, file_job in self._file_jobs for person_plan in file_job.person_plans
        ]

    def finish(self, edit_cache: EditCache) -> list[FileSummary]:
        """Write each target. `edit_cache` must cover `person_plans`, and may cover other photos."""
        return [self._write(target, file_job, edit_cache) for target, file_job in self._file_jobs]

    def _write(self, target: Target, file_job: FileJob, edit_cache: EditCache) -> FileSummary:
        photo, output, notes = self._photo.unedited(), target.output, list[str]()
        file_job.begin(edit_cache)
        pictures, *_ = [file_job.render(*numbered) for numbered in enumerate(photo.pages)]
        is_copy = not file_job.frames_edited and photo.format_for(output) == photo.format
        is_skipped = not file_job.frames_edited and self._request.unchanged == "skip"
        with ExitStack() as stack:
            if is_copy and not is_skipped:
                notes = copy_or_link(
                    photo.path, stack.enter_context(atomic_write(output)), self._request.unchanged
                )
            elif not is_skipped:
                notes = photo.save(stack.enter_context(atomic_write(output)))
            for kind, path in self._request.auxiliaries.items():
                draft = stack.enter_context(atomic_write(path))
                if kind == "passes":
                    write_new_frame(draft, pictures[kind], FrameHeader())
                elif kind == "matte":  # given the photo's orientation tag, so that they line up
                    matte = (np.asarray(pictures[kind]) >> 8).astype("u1")
                    save_picture(matte, draft, False, photo.pages[0].orientation)
                else:
                    save_picture(np.asarray(pictures[kind]), draft)
            if mesh := self._request.mesh:
                file_job.write_meshes(stack.enter_context(atomic_write(mesh)))
        return file_job.summary(None if is_skipped else output, notes)
