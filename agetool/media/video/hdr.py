"""Carrying HDR metadata into a newly encoded stream."""

import re
from collections.abc import Iterator

import numpy as np
from av import VideoFrame

STATIC = "MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL"
NAMES = {  # of a frame's side data
    "MASTERING_DISPLAY_METADATA": "the HDR mastering display",
    "CONTENT_LIGHT_LEVEL": "the HDR light levels",
    "DYNAMIC_HDR_PLUS": "HDR10+ metadata",
    "DOVI_RPU_BUFFER": "Dolby Vision metadata",
}
# Each encoder's option, its keys for the display and the levels, and their units.
PARAMETERS = {
    "libx264": ("x264-params", "mastering-display", "cll", 50_000, 10_000),
    "libx265": ("x265-params", "master-display", "max-cll", 50_000, 10_000),
    "libsvtav1": ("svtav1-params", "mastering-display", "content-light", 1, 1),
}
START = b"\0\0\0\1"
PREFIX_SEI, DOLBY_VISION, REGISTERED_DATA = 39, 62, 4


def with_static_metadata(
    options: dict[str, str], encoder: str, frame: VideoFrame
) -> dict[str, str]:
    """Add the frame's mastering display and light levels to an encoder's options."""
    if encoder not in PARAMETERS:
        return options
    option, display_key, levels_key, colour_unit, light_unit = PARAMETERS[encoder]
    display, levels = (frame.side_data.get(name) for name in STATIC)
    settings = [options[option]] if option in options else []
    if display and (fields := np.frombuffer(bytes(display), np.int32))[1:20:2].all():
        pairs = (fields[:20:2] / fields[1:20:2]).reshape(5, 2)
        pairs = np.vstack([pairs[[1, 2, 0, 3]] * colour_unit, pairs[4, ::-1] * light_unit])
        places = 0 if colour_unit > 1 else 5
        parts = zip(("G", "B", "R", "WP", "L"), pairs, strict=True)
        text = "".join(f"{name}({x:.{places}f},{y:.{places}f})" for name, (x, y) in parts)
        settings.append(f"{display_key}={text}")
    if levels:
        settings.append("{}={},{}".format(levels_key, *np.frombuffer(bytes(levels), np.uint32)))
    return options | {option: ":".join(settings)} if settings else options


def with_dynamic_metadata(encoded: bytes, source: bytes, extradata: bytes | None) -> bytes:
    """Copy a source frame's Dolby Vision, HDR10+ and captions into its new HEVC packet.

    They describe the picture and not its coding, so they hold for the new packet as they are.
    """
    before, after = b"", b""
    for unit in _units(source, extradata):
        if _kind(unit) == DOLBY_VISION:
            after += START + unit
        elif _kind(unit) == PREFIX_SEI and unit[2:3] == bytes([REGISTERED_DATA]):
            before += START + unit
    if before and (first_slice := re.search(rb"\0?\0\0\x01[\0-\x3f]", encoded)):
        encoded = encoded[: first_slice.start()] + before + encoded[first_slice.start() :]
    return encoded + after


def _kind(unit: bytes) -> int:
    return unit[0] >> 1 if unit else -1


def _units(packet: bytes, extradata: bytes | None) -> Iterator[bytes]:
    if not extradata or len(extradata) < 23 or extradata.startswith((START, START[1:])):
        yield from (unit.rstrip(b"\0") for unit in packet.split(START[1:]))
        return
    width, place = (extradata[21] & 3) + 1, 0
    while place < len(packet):
        length = int.from_bytes(packet[place : place + width])
        yield packet[place + width : place + width + length]
        place += width + length
