"""Following a face that the detector missed, from where someone has placed it."""

from collections.abc import Iterable

from agetool.faces.landmarks import Placement
from agetool.faces.mesh import MeshFit, fit_mesh
from agetool.imaging.picture import Picture
from agetool.tracking.store import TrackStore
from agetool.tracking.tracker import HOLDS, SAME_FACE, FaceModels
from agetool.tracking.tracklet import Tracklet


def track_from_placement(
    place: Placement,
    frames: Iterable[tuple[int, Picture]],
    path: int,
    store: TrackStore,
    known: Iterable[TrackStore],
    face_models: FaceModels,
    longest_gap: int,
) -> Tracklet | None:
    """Write the face into `store` until it is lost, or is one that `known` has already."""
    tracklet, needed = None, 0.0
    for frame, picture in frames:
        fit = fit_mesh(face_models.mesh, picture, place)
        others = (other for each in known for _, other in each.everyone_in(frame))
        if any(other.distance(fit.place) < SAME_FACE for other in others):
            break
        is_near = fit.place.distance(place) < 0.6 and 0.5 < fit.place.size / place.size < 2
        if is_near and fit.confidence > needed:
            if not tracklet:  # the person vouches for a face that the network doubts
                tracklet, needed = (
                    Tracklet(path, frame, frame, False, fit.mesh),
                    min(HOLDS, fit.confidence / 4),
                )
            tracklet.add(
                frame, picture, MeshFit(fit.mesh, fit.place, 1), store, face_models.recognise
            )
            place = fit.place
        elif not tracklet or frame - tracklet.end > longest_gap:
            break
    return tracklet
