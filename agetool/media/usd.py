"""Writing animated meshes as a USD text file, with a camera that sees them as the frame does."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

METRES_PER_PIXEL = 0.001
# The camera's distance in widths of the frame. An orthographic one would be simpler, but Blender
# reads its size ten times too large.
DISTANCE = 3
APERTURE = 0.36  # in USD's tenths of a metre


@dataclass(frozen=True)
class AnimatedMesh:
    name: str
    frames: Iterable[tuple[int, np.ndarray]]  # each one's number, and (points, 3) frame coordinates


# Not the `usd-core` library, which is 25 MB and holds a whole file in memory to write it.
def write_usd(
    path: Path,
    meshes: Iterable[AnimatedMesh],
    uvs: np.ndarray,
    triangles: np.ndarray,
    size: tuple[float, float],
    frames: range,
    rate: float,
) -> None:
    """All meshes share the (points, 2) `uvs`, which run down, and the clockwise `triangles`."""
    distance = DISTANCE * size[0] * METRES_PER_PIXEL
    texture = ", ".join(f"({u:.5f}, {1 - v:.5f})" for u, v in uvs.tolist())
    with path.open("w", encoding="ascii") as file:
        file.write(f"""#usda 1.0
(
    startTimeCode = {frames[0]}
    endTimeCode = {frames[-1]}
    framesPerSecond = {rate:.6f}
    timeCodesPerSecond = {rate:.6f}
    metersPerUnit = 1
    upAxis = "Y"
)

def Camera "camera" {{
    float focalLength = {DISTANCE * APERTURE:.6f}
    float horizontalAperture = {APERTURE}
    float verticalAperture = {APERTURE * size[1] / size[0]:.6f}
    float2 clippingRange = (0.01, {2 * distance:.3f})
    double3 xformOp:translate = (0, 0, {distance:.6f})
    uniform token[] xformOpOrder = ["xformOp:translate"]
}}
""")
        for number, mesh in enumerate(meshes, 1):
            file.write(f"""
def Mesh "face{number}_{re.sub(r"[^A-Za-z0-9]+", "_", mesh.name)}" {{
    uniform token subdivisionScheme = "none"
    int[] faceVertexCounts = {[3] * len(triangles)}
    int[] faceVertexIndices = {triangles[:, ::-1].ravel().tolist()}
    texCoord2f[] primvars:st = [{texture}] (interpolation = "vertex")
""")
            file.writelines(_samples(mesh, len(uvs), size))
            file.write("}\n")


def _samples(mesh: AnimatedMesh, count: int, size: tuple[float, float]) -> Iterator[str]:
    """Yield the lines that give a mesh's points in each frame, and hide it in the others."""
    form, numbers = ", ".join(["(%.5f, %.5f, %.5f)"] * count), []
    centre = (size[0] - 1) / 2, (size[1] - 1) / 2, 0
    yield "    point3f[] points.timeSamples = {\n"
    for number, points in mesh.frames:
        numbers.append(number)
        places = (points - centre) * (1, -1, -1) * METRES_PER_PIXEL
        places[:, :2] *= 1 + points[:, 2:] / (DISTANCE * size[0])  # which the perspective undoes
        yield f"        {number}: [{form % tuple(places.ravel().tolist())}],\n"
    yield "    }\n    token visibility.timeSamples = {\n"
    first, last = numbers[0], numbers[-1]
    yield f'        {first - 1}: "invisible", {first}: "inherited", {last + 1}: "invisible",\n'
    yield "    }\n"
