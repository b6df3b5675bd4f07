"""Colour transforms from log, HDR and linear footage to sRGB, through OpenColorIO."""

import os
from functools import cache, partial
from typing import Any

import numpy as np

from agetool.errors import AgetoolError, nearest
from agetool.imaging.picture import Grade

STUDIO_CONFIG = "ocio://studio-config-latest"
LINEAR = "Linear Rec.709 (sRGB)"
PQ, HLG, P3_PQ = "Rec.2100-PQ - Display", "Rec.2100-HLG - Display", "ST2084-P3-D65 - Display"
SDR_PREFIXES = (
    "srgb_rec709_",
    "g22_rec709_",
    "g24_rec709_",
)  # of interop IDs that need no conversion
HDR_WHITE = 2.03  # BT.2408 puts diffuse white at 203 nits, and OpenColorIO counts in hundreds
HALF_FLOAT_MAX = 65504


def space_of_tags(transfer: int, primaries: int) -> str | None:
    """Name the colour space that a stream's H.273 tags give, unless it is ordinary video."""
    linear = {9: "Linear Rec.2020", 12: "Linear P3-D65"}.get(primaries, LINEAR)
    return {8: linear, 16: P3_PQ if primaries == 12 else PQ, 18: HLG}.get(transfer)


def grade_for(named: str | None, tagged: str | None) -> Grade | None:
    """Return the transform to sRGB, or None for footage that needs none.

    `named` is the user's colour space, which is looked up in $OCIO where that is set. It overrides
    `tagged`, the one that the file states.
    """
    if named:
        return _grade(named, os.environ.get("OCIO") or STUDIO_CONFIG)
    is_ordinary = not tagged or tagged.startswith(SDR_PREFIXES)
    return None if is_ordinary else _grade(tagged, STUDIO_CONFIG)


@cache
def is_known_space(name: str) -> bool:
    """Say whether OpenColorIO's built-in studio config has this colour space."""
    import PyOpenColorIO as ocio

    return bool(ocio.Config.CreateFromFile(STUDIO_CONFIG).getColorSpace(name))


@cache
def _grade(name: str, config_name: str) -> Grade:
    import PyOpenColorIO as ocio

    try:
        config = ocio.Config.CreateFromFile(config_name)
        if not (space := config.getColorSpace(name)) or space.isData():
            spaces = [space for space in config.getColorSpaces() if not space.isData()]
            names = [n for space in spaces for n in (space.getName(), *space.getAliases())]
            raise AgetoolError(
                f"--colorspace cannot be {name}. The nearest in {config_name} is "
                f'"{nearest(name, names)}".'
            )
        steps = ocio.Config.GetProcessorToBuiltinColorSpace(config, name, LINEAR)
        steps = steps.createGroupTransform()
        if space.getEncoding() == "hdr-video":
            steps.appendTransform(ocio.MatrixTransform.Scale([1 / HDR_WHITE] * 3 + [1]))
        # The sRGB curve, which goes on above 1 and below 0.
        steps.appendTransform(
            ocio.ExponentWithLinearTransform(
                [2.4] * 3 + [1], [0.055] * 3 + [0], direction=ocio.TRANSFORM_DIR_INVERSE
            )
        )
        directions = ocio.TRANSFORM_DIR_FORWARD, ocio.TRANSFORM_DIR_INVERSE
        processors = [
            config.getProcessor(steps, direction).getDefaultCPUProcessor()
            for direction in directions
        ]
    except (ocio.Exception, ocio.ExceptionMissingFile) as error:
        cause = " ".join(str(error).split())
        raise AgetoolError(
            f"{config_name} cannot convert {name}: {cause} Check or unset $OCIO."
        ) from error
    return Grade(*(partial(_applied, processor) for processor in processors))


def _applied(processor: Any, rgb: np.ndarray) -> np.ndarray:
    rgb = np.clip(rgb, -HALF_FLOAT_MAX, HALF_FLOAT_MAX, dtype=np.float32, order="C")
    rgb[np.isnan(rgb)] = 0
    if rgb.size:
        processor.applyRGB(rgb)
    return rgb
