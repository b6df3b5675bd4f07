"""Running a recognition model of InsightFace's kind, through InsightFace's own class."""

from pathlib import Path

import numpy as np

from agetool.errors import AgetoolError
from agetool.faces.landmarks import five_points
from agetool.imaging.picture import Picture
from agetool.networks.runtime import open_session

CROP_SIZE = (112, 112)  # pixels


class ArcFace:
    """An ONNX face recognition model that takes faces aligned to ArcFace's five-point template."""

    def __init__(self, path: Path, device: str) -> None:
        from insightface.model_zoo.arcface_onnx import ArcFaceONNX

        session = open_session(path, device)
        if session.get_inputs()[0].shape[1:] != [3, *CROP_SIZE] or len(session.get_outputs()) != 1:
            raise AgetoolError(
                f"{path} is not a recognition model for 112 px faces. "
                "Use one such as InsightFace's w600k_mbf.onnx."
            )
        self._model = ArcFaceONNX(str(path), session)

    def __call__(self, picture: Picture, mesh: np.ndarray) -> np.ndarray:
        """Return the face's (length,) embedding, unnormalised. `mesh` is in frame coordinates."""
        from insightface.utils.face_align import arcface_dst

        # As complex numbers, the best similarity transform is a straight-line fit.
        scale, offset = np.polyfit(arcface_dst @ [1, 1j], five_points(mesh) @ [1, 1j], 1)
        crop_to_frame = np.array(
            [
                [scale.real, -scale.imag, offset.real],
                [scale.imag, scale.real, offset.imag],
                [0, 0, 1],
            ]
        )
        bgr = np.ascontiguousarray(picture.rgb(crop_to_frame, CROP_SIZE)[..., ::-1])
        return self._model.get_feat(bgr)[0]
