"""Reading the faces that a user gives as examples: to `--match`, `--except` and `--like`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from agetool.ageing.plan import ADULT
from agetool.cast.change import Change
from agetool.cast.saved_person import SUFFIX, SavedPerson
from agetool.errors import AgetoolError
from agetool.faces.attributes import estimate_person
from agetool.faces.similarity import MeanEmbedding, mean_embedding
from agetool.faces.views import View
from agetool.imaging.picture import Picture
from agetool.media.photos.photo import Photo
from agetool.pipeline.analyse import analyse_pictures
from agetool.pipeline.models import Models
from agetool.pipeline.paths import check_input, is_photo
from agetool.tracking.track import Track, views_of

# A reference photo is refused unless its largest face has this many times the next one's area.
REFERENCE_AREA_RATIO = 1.5
MINOR_GUIDE = 0.5  # the chance of being under 18 at which a guide is refused


@dataclass(frozen=True)
class Reference:
    """A person given to `--match`, `--except` or `--like`, as a photo or a `.person` file."""

    path: Path
    identity: MeanEmbedding
    views: Sequence[View] = ()
    saved: SavedPerson | None = None

    @classmethod
    def read(cls, path: Path, models: Models) -> Reference:
        if path.suffix.lower() == SUFFIX:
            saved = SavedPerson.read(path)
            embedded = (
                models.face_models.recognise(Picture.of_rgb(v.head), v.mesh) for v in saved.views
            )
            identity = mean_embedding(MeanEmbedding.of(*each) for each in embedded)
            return cls(path, identity, saved.views, saved)
        if path.suffix:
            check_input(path)
        if not is_photo(path):
            raise AgetoolError(
                f"{path} cannot be a reference. Give a photo, or a saved {SUFFIX} file. To choose "
                "people by name, use `agetool scan`."
            )
        tracks = analyse_pictures([Photo(path).frame_at(0)], models).tracks
        if not tracks:
            raise AgetoolError(f"No face was found in {path}. Give a clearer reference.")
        largest, *rest = sorted(tracks, key=Track.area, reverse=True)
        if rest and largest.area() < REFERENCE_AREA_RATIO * rest[0].area():
            raise AgetoolError(f"{path} has {len(tracks)} faces. Crop it to the one that you mean.")
        return cls(path, largest.identity(), views_of([largest]))


def guides_of(change: Change, models: Models) -> tuple[View, ...]:
    """Return the best view of each face in `Change.like`."""
    if change.like and not models.ageing_model.follows_guides:
        raise AgetoolError(
            "These weights cannot follow --like. Use the built-in ones, or train them again."
        )
    paths = list(map(Path, change.like))
    for path in paths:
        check_input(path)
    return tuple(_guide(path, path.stat().st_mtime_ns, models) for path in paths)


@lru_cache(64)
def _guide(path: Path, modified: int, models: Models) -> View:
    views = Reference.read(path, models).views
    if estimate_person(models.floor_estimator, views).chance_under(ADULT) >= MINOR_GUIDE:
        raise AgetoolError(f"The guide {path} looks under {ADULT}. Give a photo of an adult.")
    return views[0]
