"""One face in one frame, as the renderer takes it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agetool.faces.landmarks import Placement


@dataclass(frozen=True)
class Observation:
    """A face in one frame. Its confidence and presence both scale the edit."""

    mesh: np.ndarray  # (468, 3), frame coordinates
    confidence: float  # that the mesh is on the face, 0..1
    presence: float  # 0..1; below 1 as a face enters or leaves in the middle of a shot
    others: Sequence[Placement] = ()  # the frame's other faces
    motion: tuple[float, float] = (0, 0)  # x and y: frame pixels that it moves in this frame
