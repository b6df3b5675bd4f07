"""Finding, meshing and cutting out the faces in photos, with a cache of where they are."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from agetool.errors import AgetoolError
from agetool.faces.attributes import Attributes, estimate_faces
from agetool.faces.landmarks import Placement
from agetool.faces.views import JPEG
from agetool.files import atomic_write, file_digest, home
from agetool.imaging.geometry import scaling, shift, transform
from agetool.imaging.picture import Picture
from agetool.media.photos.photo import Photo
from agetool.networks.specs import ESTIMATOR, HEAD, POINTS
from agetool.pipeline.analyse import analyse_pictures
from agetool.pipeline.models import Models
from agetool.pipeline.paths import check_input
from agetool.pipeline.pools import heartbeat
from agetool.training.data.deduplication import fingerprint

LARGEST_FACE = 400  # pixels; larger ones are shrunk, since the wrinkle maps hold no more detail
SMALLEST_FACE = 40  # pixels; smaller faces are skipped
REACH = 0.9  # the share of the head crop's span that is kept around a face


@dataclass(frozen=True)
class FaceCrop:
    """A head cut out of a photo, with what the estimator reads from it."""

    jpeg: bytes
    mesh: np.ndarray  # (468, 3), in the JPEG's pixels
    size: float  # of the face, in the photo's pixels
    attributes: Attributes
    fingerprint: np.ndarray  # for finding copies


@dataclass(frozen=True)
class PhotoFaces:
    """The faces in one photo, or the problem that kept it from being read."""

    digest: bytes = b""  # the file's SHA-256
    faces: Sequence[FaceCrop] = ()  # the largest first
    problem: str = ""
    was_cached: bool = False


def find_in(paths: Sequence[Path], models: Models) -> list[PhotoFaces]:
    models.load()
    return [_find(path, models) for path in paths]


def _find(path: Path, models: Models) -> PhotoFaces:
    heartbeat()
    try:
        check_input(path)
        picture = Photo(path, None).pages[0].picture()
    except AgetoolError as error:
        return PhotoFaces(problem=str(error).replace(str(path), "it"))
    digest = file_digest(path) or ""
    # Only the meshes are kept, so that no copy of anyone's picture is left behind.
    key = hashlib.sha256(f"{digest} {models.detection_digest}".encode()).hexdigest()
    entry = home() / "cache" / "faces-1" / key[:2] / f"{key}.npy"
    try:
        meshes, was_cached = np.load(entry).reshape(-1, POINTS, 3), True
    except OSError, ValueError, EOFError:
        tracks = analyse_pictures([picture], models).tracks
        meshes, was_cached = np.array([next(t.observations()).mesh for t in tracks], "f4"), False
        np.save(buffer := io.BytesIO(), meshes)
        with atomic_write(entry) as draft:
            draft.write_bytes(buffer.getvalue())
    faces = sorted(
        (_crop_face(picture, mesh, models) for mesh in meshes), key=lambda face: -face.size
    )
    return PhotoFaces(bytes.fromhex(digest), faces, was_cached=was_cached)


def _crop_face(picture: Picture, mesh: np.ndarray, models: Models) -> FaceCrop:
    """The crop stops at the photo's edges, so that no padding is taken for skin."""
    place = Placement.of(mesh)
    centre, reach = np.array([place.x, place.y]), REACH * HEAD.span / 2 * place.size
    start = np.clip(centre - reach, 0, np.array(picture.size) - 1).astype(int)
    end = np.minimum(centre + reach, picture.size).astype(int)
    step = max(place.size / LARGEST_FACE, 1)
    width, height = np.maximum((end - start) / step, 1).astype(int).tolist()
    to_photo = shift(*start) @ scaling(step, step)
    rgb = picture.rgb(to_photo, (width, height))
    face = picture.rgb(place.crop_to_frame(ESTIMATOR), (ESTIMATOR.pixels,) * 2)
    return FaceCrop(
        cv2.imencode(".jpg", rgb[..., ::-1], JPEG)[1].tobytes(),
        transform(np.linalg.inv(to_photo), mesh),
        place.size,
        estimate_faces(models.estimator, face[None])[0],
        fingerprint(face),
    )
