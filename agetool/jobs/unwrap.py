"""`unwrap`: a person's face laid flat, as the picture on which to paint a map."""

from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from agetool.ageing.layout import FACE_HEIGHT, Layout, sample
from agetool.cast.painted_map import canvas_of
from agetool.cast.sheet import CastSheet
from agetool.errors import AgetoolError, with_limits_explained
from agetool.faces.landmarks import Placement
from agetool.files import atomic_write, check_outputs
from agetool.imaging.geometry import transform
from agetool.imaging.picture import Picture
from agetool.media.photos.photo import save_picture
from agetool.networks.specs import DETAIL_SIZE, HEAD, Framing
from agetool.pipeline.analyse import analyse_pictures, open_footage
from agetool.pipeline.examples import example_of, picture_at
from agetool.pipeline.models import Models
from agetool.pipeline.paths import check_input, check_suffix, inputs_of
from agetool.pipeline.selection import sheet_roles
from agetool.tracking.store import TrackStore
from agetool.tracking.track import Track

CROP = Framing(round(HEAD.span * FACE_HEIGHT * DETAIL_SIZE[1]), HEAD.span, HEAD.drop)


@with_limits_explained
def unwrap(
    source: str | Path,
    output: str | Path,
    *,
    cast: str | Path | None = None,
    person: str | None = None,
    at: str | float | None = None,
    colorspace: str | None = None,
    models: Models | None = None,
    overwrite: bool = False,
) -> None:
    """Write the unwrapped face of a cast sheet's `person`, or else of the largest face."""
    source, output = Path(source), Path(output)
    check_input(source)
    check_outputs([output], inputs_of(source), overwrite)
    check_suffix(output, as_photo=True)
    if bool(cast) != bool(person):
        raise AgetoolError("--person names someone in the sheet of --cast. Give both, or neither.")
    models = models or Models()
    if cast and person:
        # The sheet may already name the map that this is to write.
        with closing((sheet := CastSheet(Path(cast))).analysis.store):
            name = sheet.role_of(person).name
            footage = open_footage(source, colorspace or sheet.colorspace)
            roles = sheet_roles(sheet, footage, TrackStore(), models)
            tracks = [track for role in roles if role.name == name for track in role.tracks]
            if not tracks or not (example := example_of(tracks, footage, sheet.analysis, at)):
                raise AgetoolError(f"{name} is not seen there in {source}. Choose another --at.")
        _, picture, mesh = example
    else:
        picture = picture_at(open_footage(source, colorspace), at)
        if not (tracks := analyse_pictures([picture], models).tracks):
            raise AgetoolError(f"No face was found in {source}. Choose another --at.")
        mesh = next(max(tracks, key=Track.area).observations()).mesh
    face = _unwrapped(picture, mesh, models.ageing_model.editor.layout)
    with atomic_write(output) as draft:
        save_picture(canvas_of(face), draft, altered=False)


def _unwrapped(picture: Picture, mesh: np.ndarray, layout: Layout) -> np.ndarray:
    to_frame = Placement.of(mesh).crop_to_frame(CROP)
    places = layout.locate(transform(np.linalg.inv(to_frame), mesh), DETAIL_SIZE)
    face = sample(picture.rgb(to_frame, (CROP.pixels,) * 2), places, cv2.INTER_CUBIC)
    return face * layout.covered(DETAIL_SIZE).astype(np.uint8)[..., None]
