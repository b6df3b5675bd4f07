"""Following a face that the detector missed, from where someone has placed it."""

from collections.abc import Iterable

from agetool.faces.landmarks import Placement
from agetool.faces.mesh import MeshFit, fit_mesh
from agetool.imaging.picture import Picture
from agetool.tracking.store import TrackStore
from agetool.tracking.tracker import KEEP_CONFIDENCE, SAME_FACE_DISTANCE, FaceModels
from agetool.tracking.tracklet import Tracklet

MAX_STEP = 0.6  # face sizes that a fit may lie from the last place
MAX_SIZE_RATIO = 2  # by which it may be larger or smaller
CONFIDENCE_SHARE = 0.25  # of the first fit's confidence, which is enough for later ones


def track_from_placement(
    place: Placement,
    frames: Iterable[tuple[int, Picture]],
    tracklet_id: int,
    store: TrackStore,
    known: Iterable[TrackStore],
    face_models: FaceModels,
    longest_gap: int,
) -> Tracklet | None:
    """Write the face into `store` until it is lost, or is one that `known` has already.

    `place` is in the first of `frames`, and `longest_gap` is in frames. Returns None if nothing was
    written.
    """
    tracklet, needed = None, 0.0
    for frame, picture in frames:
        fit = fit_mesh(face_models.mesh, picture, place)
        others = (other for each in known for _, other in each.everyone_in(frame))
        if any(other.distance(fit.place) < SAME_FACE_DISTANCE for other in others):
            break
        is_near = (
            fit.place.distance(place) < MAX_STEP
            and 1 / MAX_SIZE_RATIO < fit.place.size / place.size < MAX_SIZE_RATIO
        )
        if is_near and fit.confidence > needed:
            if not tracklet:  # the user says that this is a face, however the network scores it
                tracklet = Tracklet(tracklet_id, frame, frame, False, fit.mesh)
                needed = min(KEEP_CONFIDENCE, fit.confidence * CONFIDENCE_SHARE)
            tracklet.add(
                frame, picture, MeshFit(fit.mesh, fit.place, 1), store, face_models.recognise
            )
            place = fit.place
        elif not tracklet or frame - tracklet.end > longest_gap:
            break
    return tracklet
