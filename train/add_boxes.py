"""Add a teacher detector's boxes and five points to packs, for training the built-in detector."""

import argparse
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from insightface.model_zoo.scrfd import SCRFD

from agetool.faces.detect import placement_of
from agetool.faces.landmarks import five_points
from agetool.faces.mesh import fit_mesh
from agetool.imaging.picture import Picture
from agetool.networks.runtime import Network
from agetool.networks.weight_files import built_in
from agetool.training.data.packs import Pack, add_to_pack

MIN_SCORE = 0.3  # below training's own threshold, so that doubtful faces are not taken as negatives
FOREHEAD = 0.08  # of a mesh's height; it stops lower on the forehead than a detector's box does
# `--meshes` fits a face only with this score, size in pixels, and confidence in the mesh.
SURE_SCORE, MIN_FACE_SIZE, SURE_MESH = 0.6, 36, 0.9


def find_boxes(teacher: SCRFD, rgb: np.ndarray, side: int) -> np.ndarray:
    """Return (faces, 15), as `Pack.boxes` does, from the picture resized to `side` pixels."""
    pad = min(rgb.shape[:2]) // 8  # SCRFD misses a face that touches the edges
    bgr = cv2.copyMakeBorder(rgb[..., ::-1], pad, pad, pad, pad, cv2.BORDER_CONSTANT)
    scale = side / max(bgr.shape)
    small = cv2.resize(bgr, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    boxes, points = teacher.detect(small, input_size=(side, side), det_thresh=MIN_SCORE)
    places = np.hstack([boxes[:, :4], points.reshape(-1, 10)]) / scale - pad
    return np.hstack([boxes[:, 4:], places]).astype(np.float32)


def box_of(mesh: np.ndarray) -> np.ndarray:
    """Return (1, 15) from a mesh, or (0, 15) from a missing one."""
    (left, top), (right, bottom) = mesh[:, :2].min(0), mesh[:, :2].max(0)
    box = [1, left, top - FOREHEAD * (bottom - top), right, bottom, *five_points(mesh).ravel()]
    return np.array([box], np.float32)[: int(np.isfinite(left))]


def fitted_mesh(network: Network, rgb: np.ndarray, boxes: np.ndarray) -> np.ndarray | float:
    """Return the mesh of the face with the highest score, or NaN if it is small or doubtful."""
    if not len(boxes) or boxes[0, 0] < SURE_SCORE:
        return np.nan
    place = placement_of(boxes[0, 1:5], boxes[0, 5:].reshape(5, 2), np.eye(3))
    fit = fit_mesh(network, Picture.of_rgb(rgb), place)
    return fit.mesh if fit.confidence > SURE_MESH and fit.place.size >= MIN_FACE_SIZE else np.nan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("teacher", help="an SCRFD model with five points, or the word meshes")
    parser.add_argument("packs", type=Path, nargs="+")
    parser.add_argument("--side", type=int, default=128, help="pixels, a multiple of 32")
    parser.add_argument(
        "--meshes", action="store_true", help="fit the built-in mesh where MediaPipe found no face"
    )
    args = parser.parse_args()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    teacher = None
    if args.teacher != "meshes":
        teacher = SCRFD(session=onnxruntime.InferenceSession(args.teacher, options))
    for path in args.packs:
        pack = Pack.read(path)
        boxes = [
            find_boxes(teacher, pack.image(index), args.side) if teacher else box_of(mesh)
            for index, mesh in enumerate(pack.meshes)
        ]
        added = {"boxes": np.concatenate(boxes), "box_offsets": np.cumsum([0, *map(len, boxes)])}
        if args.meshes:
            network, added["meshes"] = Network("mesh", built_in("mesh")), pack.meshes
            for index in np.flatnonzero(~pack.has_mesh).tolist():
                pack.meshes[index] = fitted_mesh(network, pack.image(index), boxes[index])
        add_to_pack(path, **added)
        print(f"{path}: {len(added['boxes'])} boxes in {len(pack)} pictures")


if __name__ == "__main__":
    main()
