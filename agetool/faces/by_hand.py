"""Following a face that the detector missed, from where someone has placed it."""

from collections.abc import Iterable

from agetool.faces.landmarks import Placement
from agetool.faces.mesh import Fit, fit_mesh
from agetool.faces.record import Record
from agetool.faces.tracker import HOLDS, SAME_FACE, Senses
from agetool.faces.trail import Trail
from agetool.picture import Picture


def followed(
    place: Placement,
    frames: Iterable[tuple[int, Picture]],
    path: int,
    record: Record,
    known: Iterable[Record],
    senses: Senses,
    longest_gap: int,
) -> Trail | None:
    """Write the face into `record` until it is lost, or is one that `known` has already."""
    trail, needed = None, 0.0
    for frame, picture in frames:
        fit = fit_mesh(senses.mesh, picture, place)
        others = (other for each in known for _, other in each.everyone_in(frame))
        if any(other.distance(fit.place) < SAME_FACE for other in others):
            break
        is_near = fit.place.distance(place) < 0.6 and 0.5 < fit.place.size / place.size < 2
        if is_near and fit.sureness > needed:
            if not trail:  # the person vouches for a face that the network doubts
                trail, needed = (
                    Trail(path, frame, frame, False, fit.mesh),
                    min(HOLDS, fit.sureness / 4),
                )
            trail.add(frame, picture, Fit(fit.mesh, fit.place, 1), record, senses.recognise)
            place = fit.place
        elif not trail or frame - trail.end > longest_gap:
            break
    return trail
