"""Writing animated meshes as a USD text file, with a camera that sees them as the frame does."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

METRES_PER_PIXEL = 0.001
CAMERA_DISTANCE = 10  # metres; the camera is orthographic, so it need only be in front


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
    width, height = (side * METRES_PER_PIXEL for side in size)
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
    token projection = "orthographic"
    float horizontalAperture = {10 * width:.4f}
    float verticalAperture = {10 * height:.4f}
    float2 clippingRange = (0.1, {2 * CAMERA_DISTANCE})
    double3 xformOp:translate = (0, 0, {CAMERA_DISTANCE})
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
        yield f"        {number}: [{form % tuple(places.ravel().tolist())}],\n"
    yield "    }\n    token visibility.timeSamples = {\n"
    first, last = numbers[0], numbers[-1]
    yield f'        {first - 1}: "invisible", {first}: "inherited", {last + 1}: "invisible",\n'
    yield "    }\n"
