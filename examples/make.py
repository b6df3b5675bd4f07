"""Rebuild the example clip and the README's picture, from NASA's portrait of Eileen Collins."""

import tempfile
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image
from skimage.data import astronaut

import agetool

HERE = Path(__file__).parent
SIZE, RATE, SECONDS = (640, 480), 24, 3
FACE = (222, 125)


def framed(zoom: float, degrees: float, size: tuple[int, int]) -> np.ndarray:
    matrix = cv2.getRotationMatrix2D(FACE, degrees, zoom)
    matrix[:, 2] += (size[0] / 2 - FACE[0], size[1] * 0.52 - FACE[1])
    flags = {"flags": cv2.INTER_LANCZOS4, "borderMode": cv2.BORDER_REFLECT}
    return cv2.warpAffine(astronaut(), matrix, size, **flags)


def write_clip(path: Path) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", RATE, {"crf": "19"}, width=SIZE[0], height=SIZE[1])
        for share in np.linspace(0, 1, RATE * SECONDS):
            rgb = framed(2 + 0.25 * share, 4 * np.sin(2 * np.pi * share), SIZE)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb)))
        container.mux(stream.encode())


def write_picture(path: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        before = Path(scratch, "before.png")
        Image.fromarray(framed(1.7, 0, (320, 400))).save(before)
        for age in (60, 78):
            agetool.age(before, Path(scratch, f"{age}.png"), agetool.Change(to=age))
        panels = [Image.open(Path(scratch, f"{name}.png")) for name in ("before", 60, 78)]
        Image.fromarray(np.hstack(panels)).save(path, quality=92)


if __name__ == "__main__":
    write_clip(HERE / "portrait.mp4")
    write_picture(HERE.parent / "docs" / "before-after.jpg")
