"""Augmentation that makes clean portraits look like footage: framing, light, blur and noise."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from agetool.faces import landmarks
from agetool.faces.landmarks import Placement
from agetool.networks.specs import Framing

# Ways to pad a crop, drawn at random. Replication is listed twice to double its chance.
BORDERS = (cv2.BORDER_REPLICATE, cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT, cv2.BORDER_CONSTANT)
LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # BT.601
GREY_CHANCE = 0.1
# `degraded` multiplies these by its `amount`. A blur that is not defocus is motion blur.
UNEVEN_LIGHT_CHANCE, DEFOCUS_CHANCE, ANY_BLUR_CHANCE, NOISE_CHANCE = 0.3, 0.2, 0.3, 0.15


def jittered(place: Placement, rng: np.random.Generator, amount: float) -> Placement:
    """Move a placement by about `amount` of its size, and scale and roll it to match."""
    x, y, zoom, roll = rng.normal(0, amount, 4)
    return replace(
        place,
        x=place.x + x * place.size,
        y=place.y + y * place.size,
        size=place.size * np.exp(1.2 * zoom),
        roll=place.roll + 2 * roll,
    )


def framed(
    mesh: np.ndarray, framing: Framing, rng: np.random.Generator, amount: float
) -> np.ndarray:
    """Return a 3x3 crop-to-image matrix, jittered by `amount`, and mirrored half of the time."""
    matrix = jittered(Placement.of(mesh), rng, amount).crop_to_frame(framing)
    mirror = np.array([[-1, 0, framing.pixels - 1], [0, 1, 0], [0, 0, 1]])
    return matrix @ mirror if rng.random() < 0.5 else matrix


def coloured_light(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Tint uint8 RGB by a smooth random field of colour, as stage lighting does."""
    gains = np.exp(rng.normal(-0.08, 0.25, (2, 3, 3))).astype(np.float32)
    return cv2.multiply(rgb, cv2.resize(gains, rgb.shape[1::-1]), dtype=cv2.CV_8U)


def degraded(rgb: np.ndarray, rng: np.random.Generator, amount: float = 1.0) -> np.ndarray:
    """Regrade, blur and add noise to uint8 RGB. `amount` scales the chances and the strengths."""
    saturation = 0.0 if rng.random() < GREY_CHANCE else np.exp(rng.normal(0, 0.25 * amount))
    mixing = saturation * np.eye(3) + (1 - saturation) * LUMA
    rgb = cv2.transform(rgb, np.exp(rng.normal(0, 0.06 * amount, (3, 1))) * mixing)
    gamma, gain, lift = rng.normal(0, (0.28 * amount, 0.22 * amount, 0.06 * amount))
    curve = np.linspace(0, 1, 256) ** np.exp(gamma) * np.exp(min(gain, 0.2) - 0.05)
    rgb = cv2.LUT(rgb, np.clip(255 * (abs(lift) + (1 - abs(lift)) * curve), 0, 255).astype("u1"))
    if rng.random() < UNEVEN_LIGHT_CHANCE * amount:
        light = np.exp(rng.normal(-0.1, 0.3, (3, 3, 1))).repeat(3, 2).astype(np.float32)
        rgb = cv2.multiply(rgb, cv2.resize(light, rgb.shape[1::-1]), dtype=cv2.CV_8U)
    blur_draw = rng.random() / amount
    if blur_draw < DEFOCUS_CHANCE:
        rgb = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.4, 0.5 + 1.3 * amount))
    elif blur_draw < ANY_BLUR_CHANCE:
        streak = np.zeros((7, 7), np.float32)
        x, y = map(int, rng.integers(-3, 4, 2))
        cv2.line(streak, (3 - x, 3 - y), (3 + x, 3 + y), (1,))
        rgb = cv2.filter2D(rgb, -1, streak / streak.sum())
    if rng.random() < NOISE_CHANCE * amount:
        noise = rng.integers(0, rng.integers(4, 24), rgb.shape, np.uint8)
        rgb = cv2.add(rgb, noise)
    return rgb


def mirror_order(meshes: np.ndarray) -> np.ndarray:
    """Return the index of each mesh point's mirror image, found on the mean of `meshes`."""
    mean = landmarks.frontal(meshes).mean(0)
    return linear_sum_assignment(cdist(mean, mean * (-1, 1, 1), "sqeuclidean"))[1]
