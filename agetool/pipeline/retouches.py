"""Finding what an artist painted on a frame, by comparing their file with that frame.

They may have painted on the source or on the result, so both are tried.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from pathlib import Path

import numpy as np

from agetool.ageing.retouch import Comparison, Retouch
from agetool.ageing.uv_map import shape_moves
from agetool.errors import AgetoolError
from agetool.faces.landmarks import Placement
from agetool.imaging.geometry import scaling, shift, transform
from agetool.imaging.picture import Picture
from agetool.media.footage import Footage
from agetool.media.sequences.sequence import read_frame
from agetool.pipeline.compositor import Compositor, VisibleFace
from agetool.pipeline.edit_cache import EditCache
from agetool.pipeline.models import Models
from agetool.pipeline.person_plan import PersonPlan
from agetool.tracking.analysis import Analysis

SPAN = 2.4  # face sizes that are compared
MAX_FACE = 640  # pixels; a larger face is reduced to this, which is more than the layout holds
MAX_STRETCH = 0.01  # the share by which a file's proportions may differ from the frame's
MAX_NOISE = 14  # levels of 255; a file that differs more around the face shows something else
CLEARLY_NEARER = 0.85  # of `Comparison.mismatch`


@dataclass(frozen=True)
class _Rendered:
    source: Picture
    result: Picture
    faces: Sequence[VisibleFace]


def with_retouches(
    person_plans: Sequence[PersonPlan], footage: Footage, analysis: Analysis, models: Models
) -> list[PersonPlan]:
    """Return the plans with their roles' retouched frames lifted into `PersonPlan.retouch`."""
    owners = defaultdict[tuple[int, Path], list[PersonPlan]](list)
    for person_plan in person_plans:
        for retouched in person_plan.role.retouched if person_plan.tracks else ():
            owners[retouched].append(person_plan)
    found, edit_cache = dict[int, Retouch](), EditCache(person_plans, models)
    for (number, path), own in owners.items():
        frames = _frames_around(number, person_plans, edit_cache, footage, analysis, models)
        name = f"{analysis.timeline.name_of(number)} of {footage.path}"
        readings = list(_readings(path, frames[number].source, name))
        faces = [face for face in frames[number].faces if any(face.person_plan is p for p in own)]
        if not faces:
            raise AgetoolError(f"Nobody whom {path} is for is edited in {name}. Check the time.")
        lifted = [(face, _lifted(face, number, frames, readings, path, analysis)) for face in faces]
        if not any(retouch for _, retouch in lifted):
            raise AgetoolError(
                f"{path} shows no paint on the face in {name}. Save it again, with its layers "
                "flattened."
            )
        for face, retouch in lifted:
            if retouch:
                key = id(face.person_plan)
                found[key] = found[key] | retouch if key in found else retouch
    return [plan.retouched(found.get(id(plan))) for plan in person_plans]


def _frames_around(
    number: int,
    person_plans: Sequence[PersonPlan],
    edit_cache: EditCache,
    footage: Footage,
    analysis: Analysis,
    models: Models,
) -> dict[int, _Rendered]:
    """Render a frame and its neighbours exactly as a run without the retouching does."""
    pixels = float(np.prod(next(footage.frames()).picture().size))
    compositor = Compositor(person_plans, edit_cache, analysis, pixels, models)
    first, rendered = compositor.first_frame_needed(max(number - 1, 0)), {}
    frames = islice(footage.unedited().frames(first, analysis.timeline.stamps), number + 2 - first)
    for at, frame in enumerate(frames, first):
        if at < number - 1:
            compositor.advance(at, frame)
        else:
            source, faces = frame.picture().copy(), compositor.render(at, frame)
            rendered[at] = _Rendered(source, frame.picture().copy(), faces)
    return rendered


def _readings(path: Path, frame: Picture, name: str) -> Iterator[Picture]:
    """Yield the file's picture in its own colour space, and in the footage's."""
    picture = read_frame(path)
    shapes = (across / down for across, down in (frame.size, frame.upright_grid[1]))
    if all(abs(picture.size[0] / picture.size[1] / shape - 1) > MAX_STRETCH for shape in shapes):
        raise AgetoolError(f"{path} is not the shape of {name}. Save the whole frame, uncropped.")
    yield picture
    if frame.grade and frame.grade is not picture.grade:
        yield replace(picture, grade=frame.grade)


def _lifted(
    face: VisibleFace,
    number: int,
    frames: dict[int, _Rendered],
    readings: Sequence[Picture],
    path: Path,
    analysis: Analysis,
) -> Retouch | None:
    mesh, frame_size = face.observation.mesh, frames[number].source.size
    place = Placement.of(mesh)
    step = np.ceil(place.size / MAX_FACE)
    low = np.maximum(np.round(np.subtract((place.x, place.y), SPAN / 2 * place.size)), 0)
    high = np.minimum(low + SPAN * place.size, frame_size)
    to_frame, size = shift(*low) @ scaling(step, step), tuple(((high - low) // step).astype(int))
    crops = [r.rgb(scaling(*np.divide(r.size, frame_size)) @ to_frame, size) for r in readings]
    best: dict[int, tuple[Comparison, bool]] = {}
    for at, frame in frames.items():
        bases = (frame.source.rgb(to_frame, size), False), (frame.result.rgb(to_frame, size), True)
        tries = ((Comparison.of(base, crop), aged) for (base, aged), crop in product(bases, crops))
        best[at] = min(tries, key=lambda pair: pair[0].mismatch)
    (comparison, is_aged), name = best[number], analysis.timeline.name_of
    nearest = min(best, key=lambda at: best[at][0].mismatch)
    if best[nearest][0].mismatch < CLEARLY_NEARER * comparison.mismatch:
        raise AgetoolError(
            f"{path} is more like {name(nearest)} than {name(number)}. Give the time of the frame "
            "that was painted on. A clip's first frame is 0f."
        )
    if comparison.noise > MAX_NOISE:
        raise AgetoolError(f"{path} does not show {name(number)}. Check the file and its time.")
    edit, layout, light = face.renderer.edit, face.renderer.layout, face.head.light
    mesh = transform(np.linalg.inv(to_frame), mesh + is_aged * shape_moves(mesh, edit.shape))
    return comparison.retouch(mesh, layout, (light.blur_across + light.blur_down) / 2)
