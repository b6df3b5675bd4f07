"""DPX frames. Edited samples are packed into a copy of the source's own bytes.

No library writes every layout that it reads.
"""

import struct
from pathlib import Path

import numpy as np

from agetool.imaging.geometry import scaling
from agetool.imaging.picture import EXIF_TRANSFORMS, Picture, Plane, orient, rgb_to_ycc
from agetool.media.alteration_notice import with_notice
from agetool.media.sequences.frame_file import (
    DAMAGED,
    REC709,
    FrameHeader,
    UnreadableError,
    frame_rate,
)

BYTE_ORDERS = {b"SDPX": ">", b"XPDS": "<"}
# Byte offsets in the header, as SMPTE 268M gives them.
CREATOR, IMAGE, ELEMENT, ASPECT = slice(160, 260), 768, 800, 1628
FILM_RATE, TIMECODE, VIDEO_RATE, LONG_HEADER = 1724, 1920, 1940, 2048
UNSTATED = 0xFFFFFFFF
LAYOUTS = {  # by descriptor: the samples in a pixel, then where each colour starts and its step
    6: (1, [(0, 1)]),
    50: (3, [(0, 3), (1, 3), (2, 3)]),
    51: (4, [(0, 4), (1, 4), (2, 4)]),
    52: (4, [(3, 4), (2, 4), (1, 4)]),
    100: (2, [(1, 2), (0, 4), (2, 4)]),
    102: (3, [(1, 3), (0, 3), (2, 3)]),
    103: (4, [(1, 4), (0, 4), (2, 4)]),
}
FIRST_YCBCR = 100  # descriptor
LOG_TRANSFERS, REC601 = (1, 3, 13), (7, 8)
EXIF_ORIENTATIONS = dict(enumerate((1, 2, 4, 3, 5, 6, 8, 7)))
PACKED, PADDED_BELOW = 0, 1  # values of the packing field; 2 pads above the samples


class Dpx:
    """A `FrameFile` for uncompressed DPX: grey, RGB or YCbCr, of 8, 10, 12 or 16 bits."""

    def __init__(self, path: Path) -> None:
        try:
            self._data = bytearray(path.read_bytes())
            self._order = BYTE_ORDERS[bytes(self._data[:4])]
            (self._start,) = self._fields("I", 4)
            orientation, elements, width, height = self._fields("HHII", IMAGE)
            kind, self._transfer, colours, bits, packing, coding, _, gap = self._fields(
                "4BHHII", ELEMENT
            )
            across, down = self._fields("II", ASPECT)
        except (OSError, KeyError, struct.error) as error:
            raise UnreadableError(DAMAGED) from error
        if kind not in LAYOUTS or bits not in (8, 10, 12, 16) or coding == 1 or elements > 1:
            raise UnreadableError(
                "its layout cannot be written back. Export it as 10- or 16-bit RGB"
            )
        count, places = LAYOUTS[kind]
        self._bits, self._packing, self._is_grey = bits, packing, count == 1
        self._words = self._word_view(width * count, height, gap * (gap != UNSTATED))
        self._samples = self._unpacked()
        self._views = [self._samples[:, at : width * count : step] for at, step in places]
        turn = np.array(EXIF_TRANSFORMS.get(EXIF_ORIENTATIONS.get(orientation, 1), np.eye(2)))
        aspect = across / down if 0 < across < UNSTATED and 0 < down < UNSTATED else 1
        to_stored, size = orient(width, height, turn, aspect)
        top, unit, is_ycc = (1 << bits) - 1, 1 << (bits - 8), kind >= FIRST_YCBCR
        levels = [(16, 219), (128, 224), (128, 224)]
        planes = [
            Plane(
                np.ascontiguousarray(view),
                scaling(1 / round(width / view.shape[1]), 1) @ to_stored,
                zero * unit if is_ycc else 0,
                span * unit if is_ycc else top,
                top,
            )
            for view, (zero, span) in zip(self._views, levels, strict=False)
        ]
        to_ycc = rgb_to_ycc() if is_ycc and colours in REC601 else REC709
        self.picture = Picture(planes, size, to_ycc, len(planes) == 3 and not is_ycc)

    def _fields(self, kinds: str, at: int) -> tuple:
        return struct.unpack_from(self._order + kinds, self._data, at)

    @property
    def _is_packed(self) -> bool:
        return self._bits in (10, 12) and self._packing == PACKED

    @property
    def _shifts(self) -> list[int]:
        """The bit offset of each sample in its word, where samples do not cross words."""
        is_below = self._packing == PADDED_BELOW
        if self._bits == 10:
            return [n + 2 * is_below for n in ((0, 10, 20) if self._is_grey else (20, 10, 0))]
        return [4 * (self._bits == 12 and is_below)]

    def _word_view(self, samples: int, height: int, gap: int) -> np.ndarray:
        """Return a view of the file's words, as (height, words)."""
        if self._is_packed:
            size, words = 4, -(-samples * self._bits // 32)
        else:
            size = {8: 1, 10: 4}.get(self._bits, 2)
            words = -(-samples // len(self._shifts))
        # Rows should end on 32 bits. Some programs do not pad them, which only the length shows.
        for stride in (-(-words * size // 4) * 4 + gap, words * size):
            if 0 < stride * height <= len(self._data) - self._start:
                kind = f"{self._order}u{size}"
                return np.ndarray((height, words), kind, self._data, self._start, (stride, size))
        raise UnreadableError(DAMAGED)

    def _unpacked(self) -> np.ndarray:
        """Return (height, samples), with any spare samples at the end of each row."""
        words, bits = self._words, self._bits
        if self._is_packed:
            stream = np.unpackbits(words.astype("<u4").view(np.uint8), 1, bitorder="little")
            stream = stream[:, : stream.shape[1] // bits * bits].reshape(len(words), -1, bits)
            return np.packbits(stream, 2, bitorder="little").view("<u2")[..., 0]
        samples = np.empty((*words.shape, len(self._shifts)), np.uint8 if bits == 8 else np.uint16)
        for number, shift in enumerate(self._shifts):
            samples[..., number] = words >> shift & (1 << bits) - 1
        return samples.reshape(len(words), -1)

    def _pack(self) -> None:
        words, samples = self._words, self._samples
        if self._is_packed:
            pairs = samples.astype("<u2")[..., None].view(np.uint8)
            stream = np.unpackbits(pairs, 2, self._bits, "little").reshape(len(words), -1)
            stream = np.pad(stream, ((0, 0), (0, 32 * words.shape[1] - stream.shape[1])))
            words[:] = np.packbits(stream, 1, bitorder="little").view("<u4")
            return
        mask = words.dtype.type((1 << self._bits) - 1)
        for number, shift in enumerate(self._shifts):  # the padding's bits stay as they were
            own = samples[:, number :: len(self._shifts)].astype(words.dtype)
            words[:] = words & ~(mask << shift) | own << shift

    @property
    def header(self) -> FrameHeader:
        space = "ADX10" if self._transfer in LOG_TRANSFERS else None
        if self._start < LONG_HEADER:
            return FrameHeader(space)
        rates = (frame_rate(*self._fields("f", at)) for at in (FILM_RATE, VIDEO_RATE))
        (code,) = self._fields("I", TIMECODE)
        # Each field is two decimal digits, under flags of which one is for drop frame.
        *clock, frames = (f"{field:02x}" for field in (code & 0x3F7F7F3F).to_bytes(4))
        timecode = f"{':'.join(clock)}{';' if code & 0x40 else ':'}{frames}"
        return FrameHeader(
            space, next(filter(None, rates), None), None if code == UNSTATED else timecode
        )

    def save(self, path: Path) -> None:
        for view, plane in zip(self._views, self.picture.planes, strict=True):
            view[:] = plane.samples
        self._pack()
        creator = bytes(self._data[CREATOR]).split(b"\0")[0].rstrip(b"\xff").decode("latin-1")
        self._data[CREATOR] = with_notice(creator[:70]).encode("latin-1").ljust(100, b"\0")
        path.write_bytes(self._data)
