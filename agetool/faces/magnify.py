"""Resampling head crops for the parser, with the face in the middle magnified.

Long hair fits in the parser's input this way, yet the face gets half its width. The parser's output
is half the size of its input.
"""

import cv2
import numpy as np

from agetool.networks.specs import HEAD, PARSER_PIXELS


def _to_head_crop(position: np.ndarray) -> np.ndarray:
    """Take -1..1 in the parser's picture to -1..1 in the head crop, magnifying the middle."""
    return 0.62 * position + 0.38 * position**3


def _centres(pixels: int) -> np.ndarray:
    return (np.arange(pixels) + 0.5) * 2 / pixels - 1


def _grid(positions: np.ndarray, pixels: int) -> np.ndarray:
    line = (positions + 1) * pixels / 2 - 0.5
    return np.dstack(np.meshgrid(line, line)).astype(np.float32)


# Maps for `cv2.remap`. PARSED_PLACES holds each output pixel's (x, y) in the head crop.
_MAGNIFY = _grid(_to_head_crop(_centres(PARSER_PIXELS)), HEAD.pixels)
PARSED_PLACES = _grid(_to_head_crop(_centres(PARSER_PIXELS // 2)), HEAD.pixels)
_MAGNIFY_THUMBNAIL = _grid(_to_head_crop(_centres(PARSER_PIXELS // 2)), HEAD.pixels // 2)
_SAMPLES = np.linspace(-1, 1, 1001)
_RESTORE = _grid(
    np.interp(_centres(HEAD.pixels), _to_head_crop(_SAMPLES), _SAMPLES), PARSER_PIXELS // 2
)


def magnify(head: np.ndarray) -> np.ndarray:
    """Resample a head crop to the parser's input, which is PARSER_PIXELS square."""
    return cv2.remap(head, _MAGNIFY, None, cv2.INTER_LINEAR)


def magnify_thumbnail(thumbnail: np.ndarray) -> np.ndarray:
    """Resample a head crop of half the size to match the parser's output."""
    return cv2.remap(
        thumbnail, _MAGNIFY_THUMBNAIL, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )


def magnify_labels(labels: np.ndarray) -> np.ndarray:
    """Resample a head crop's labels to match the parser's output."""
    columns, rows = np.round(PARSED_PLACES).astype(int).transpose(2, 0, 1)
    return labels[rows, columns].astype(np.int16)


def restore(parsed: np.ndarray) -> np.ndarray:
    """Resample a map from the parser's output back to the head crop."""
    return cv2.remap(parsed, _RESTORE, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
