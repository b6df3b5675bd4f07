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
START_CODE = b"\0\0\0\1"
PREFIX_SEI, DOLBY_VISION, REGISTERED_DATA = 39, 62, 4  # two HEVC NAL types, and an SEI type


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
    for unit in _nal_units(source, extradata):
        if _nal_type(unit) == DOLBY_VISION:
            after += START_CODE + unit
        elif _nal_type(unit) == PREFIX_SEI and unit[2:3] == bytes([REGISTERED_DATA]):
            before += START_CODE + unit
    if before and (first_slice := re.search(rb"\0?\0\0\x01[\0-\x3f]", encoded)):
        encoded = encoded[: first_slice.start()] + before + encoded[first_slice.start() :]
    return encoded + after


def _nal_type(unit: bytes) -> int:
    return unit[0] >> 1 if unit else -1


def _nal_units(packet: bytes, extradata: bytes | None) -> Iterator[bytes]:
    """Split an HEVC packet, whether it has start codes or length prefixes."""
    if not extradata or len(extradata) < 23 or extradata.startswith((START_CODE, START_CODE[1:])):
        yield from (unit.rstrip(b"\0") for unit in packet.split(START_CODE[1:]))
        return
    width, offset = (extradata[21] & 3) + 1, 0
    while offset < len(packet):
        length = int.from_bytes(packet[offset : offset + width])
        yield packet[offset + width : offset + width + length]
        offset += width + length
