"""Reading the faces that a user gives as examples: to `--match`, `--like` and the like."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from agetool.ageing.pigment import PIGMENTS, Pigment
from agetool.ageing.plan import ADULT
from agetool.cast.change import Change
from agetool.cast.painted_map import read_map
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
MIN_SAMPLE_AREA = 0.03  # square face sizes of hair, from which its colour can be taken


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
            return cls(path, identity_of(saved.views, models), saved.views, saved)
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


def identity_of(views: Sequence[View], models: Models) -> MeanEmbedding:
    embedded = (models.face_models.recognise(Picture.of_rgb(v.head), v.mesh) for v in views)
    return mean_embedding(MeanEmbedding.of(*each) for each in embedded)


def files_of(change: Change, models: Models) -> dict[str, Any]:
    """Read the files that a change names, and return them as fields of a `Plan`."""
    if change.like and not models.ageing_model.follows_guides:
        raise AgetoolError(
            "These weights cannot follow --like. Use the built-in ones, or train them again."
        )

    def read[Result](reader: Callable[[Path, int, Models], Result], name: str | Path) -> Result:
        if not (path := Path(name)).is_file() or reader is not _map:
            check_input(path)
        return reader(path, path.stat().st_mtime_ns, models)

    colour = change.hair_colour
    return {
        "guides": tuple(read(_guide, name) for name in change.like),
        "painted": read(_map, change.map) if change.map else None,
        "pigment": colour and (PIGMENTS.get(str(colour)) or read(_pigment, colour)),
    }


@lru_cache(8)
def _map(path: Path, modified: int, models: Models) -> np.ndarray:
    return read_map(path)


@lru_cache(64)
def _pigment(path: Path, modified: int, models: Models) -> Pigment:
    hair = models.ageing_model.hair_of(Reference.read(path, models).views)
    if hair.area < MIN_SAMPLE_AREA or hair.colour < 0.5:
        raise AgetoolError(
            f"{path} shows too little hair, or no colour. Give a colour photo of the whole head."
        )
    return Pigment(hair.lightness, hair.blue, hair.red)


@lru_cache(64)
def _guide(path: Path, modified: int, models: Models) -> View:
    views = Reference.read(path, models).views
    if estimate_person(models.floor_estimator, views).chance_under(ADULT) >= MINOR_GUIDE:
        raise AgetoolError(f"The guide {path} looks under {ADULT}. Give a photo of an adult.")
    return views[0]
