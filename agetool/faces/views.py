"""Small stored crops of a face, from which a person's edit and age are worked out."""

from dataclasses import dataclass

import cv2
import numpy as np

from agetool.faces.landmarks import Placement
from agetool.imaging.geometry import transform
from agetool.imaging.picture import Picture
from agetool.networks.specs import ESTIMATOR, HEAD, POINTS

JPEG = (
    *(cv2.IMWRITE_JPEG_QUALITY, 96),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)


@dataclass(frozen=True)
class View:
    """One frame's crops of a face, and its mesh.

    It is held encoded, as it is stored, so that a saved view gives exactly the same edit.
    """

    head_jpeg: bytes
    face_jpeg: bytes  # the estimator's crop, which a second resampling would soften
    mesh_bytes: bytes

    @classmethod
    def of(cls, picture: Picture, mesh: np.ndarray) -> View:
        place = Placement.of(mesh)
        crops = (picture.rgb(place.crop_to_frame(f), (f.pixels,) * 2) for f in (HEAD, ESTIMATOR))
        head, face = (cv2.imencode(".jpg", crop[..., ::-1], JPEG)[1].tobytes() for crop in crops)
        in_head = transform(np.linalg.inv(place.crop_to_frame(HEAD)), mesh)
        return cls(head, face, in_head.astype("<f4").tobytes())

    @property
    def head(self) -> np.ndarray:
        """The (256, 256, 3) uint8 RGB head crop."""
        return _decoded(self.head_jpeg, HEAD.pixels)

    @property
    def face(self) -> np.ndarray:
        """The estimator's (96, 96, 3) uint8 RGB crop."""
        return _decoded(self.face_jpeg, ESTIMATOR.pixels)

    @property
    def mesh(self) -> np.ndarray:
        """(468, 3), in the head crop's coordinates."""
        return np.frombuffer(self.mesh_bytes, "<f4").reshape(POINTS, 3)


def _decoded(jpeg: bytes, pixels: int) -> np.ndarray:
    rgb = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB) if jpeg else None
    if rgb is None or rgb.shape != (pixels, pixels, 3):
        raise ValueError("a stored picture is damaged")
    return rgb
