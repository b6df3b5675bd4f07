"""Encoding a clip in independent segments, so that a stopped run can resume.

A segment is a folder with the packets' bytes end to end, and an index of them.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import IO, Final

import av
import numpy as np
from av import Packet, VideoCodecContext, VideoFrame
from av.codec.context import Flags
from av.packet import PacketSideData, packet_sidedata_type_from_literal
from av.video.frame import PictureType

from agetool.media.video.clip import VideoSpec
from agetool.media.video.codecs import EncoderChoice
from agetool.media.video.colour_tags import ColourTags, convert_colours
from agetool.media.video.hdr import with_dynamic_metadata
from agetool.media.video.piped_encoder import PipedEncoder

PIPED_FILE = "piped.mkv"
ALPHA_SIDE_DATA: Final = "matroska_block_additional"  # the side data in which VP9 keeps its alpha
# A packet's frame number and keyframe flag, then its offset, size and alpha's size in bytes.
INDEX_ROW = np.dtype([(name, "<i8") for name in ("frame", "is_key", "offset", "size", "alpha")])
FFV1_SETTINGS = {  # each option's values, searched for those that reproduce the source's header
    "level": "3",
    "slicecrc": "10",
    "context": "01",
    "coder": ("0", "2", "-2"),
    "slices": (0, 4, 16, 24, 6, 9, 12, 20, 30),
}


class Encoder:
    """Opens encoders with one set of settings, so that their segments can be concatenated."""

    def __init__(
        self, video: VideoSpec, choice: EncoderChoice, global_header: bool, all_keyframes: bool
    ) -> None:
        """`global_header` is for containers that store the codec's headers outside the packets.

        `all_keyframes` says that the source is intra-only. In the same codec the output is too, and
        the packets of unedited frames are copied where they can be.
        """
        self.video, self.choice, self._global_header = video, choice, global_header
        self.copies_packets = False
        if all_keyframes and choice.codec == video.codec:
            self.choice = replace(choice, options=choice.options | {"g": "1"})
            is_alike = choice.colour == ColourTags.of(video.first)
            self.copies_packets = is_alike and self._matches_source()

    def _matches_source(self) -> bool:
        """Say whether new packets can be mixed with the source's. For FFV1, adopt its settings."""
        if self.choice.codec != "ffv1":
            return self.choice.codec in ("dnxhd", "mjpeg", "png", "prores") and (
                self.choice.holds_pixels and self.video.profile != "DNXHD"
            )
        original = self.choice
        for values in product(*FFV1_SETTINGS.values()):
            settings = dict(zip(FFV1_SETTINGS, map(str, values), strict=True))
            self.choice = replace(original, options=original.options | settings)
            try:
                if self.opened().extradata == self.video.extradata:
                    return True
            except av.FFmpegError:  # these slices do not suit this size
                continue
        self.choice = original
        return False

    def set_stream_properties(self, context: VideoCodecContext) -> None:
        """Set what both the encoder and the container must know."""
        video, first = self.video, self.video.first
        context.width, context.height = first.width, first.height
        context.pix_fmt = self.choice.pixels
        context.framerate = video.clock.rate
        context.colorspace = self.choice.colour.matrix
        context.color_range = self.choice.colour.range
        context.color_primaries, context.color_trc = first.color_primaries, first.color_trc
        context.chroma_sample_location = first.chroma_location
        context.field_order = video.field_order
        if video.aspect:
            context.sample_aspect_ratio = video.aspect

    def configure(self, context: VideoCodecContext) -> None:
        """Set up an encoder. Its timestamps are frame numbers, replaced when muxing."""
        self.set_stream_properties(context)
        context.options = dict(self.choice.options)
        context.time_base, context.thread_type = 1 / self.video.clock.rate, "AUTO"
        context.bit_rate = 0
        if self._global_header:
            context.flags |= Flags.global_header
        is_dnxhr = self.choice.options.get("profile", "").startswith("dnxhr")
        if self.video.first.interlaced_frame and not is_dnxhr:  # which has no fields
            context.flags |= Flags.interlaced_dct

    def opened(self) -> VideoCodecContext:
        context = av.Codec(self.choice.encoder, "w").create("video")
        self.configure(context)
        context.open()
        return context

    def headers(self, segment: Path) -> VideoCodecContext:
        """Return a context that has the stream's headers, which are the same in every segment."""
        if not self.choice.is_piped:
            return self.opened()
        with av.open(str(segment / PIPED_FILE)) as container:
            return container.streams.video[0].codec_context

    @contextmanager
    def segment(self, folder: Path) -> Iterator[SegmentWriter]:
        """Yield a writer for a new segment in `folder`. Its index is written on leaving."""
        folder.mkdir(parents=True)
        with (folder / "packets").open("wb") as file, ExitStack() as stack:
            context: VideoCodecContext | PipedEncoder
            if self.choice.is_piped:
                context = PipedEncoder(self.video, self.choice, folder / PIPED_FILE)
                stack.callback(context.close)
            else:
                context = self.opened()
            yield (segment := SegmentWriter(self, context, file))
            np.save(folder / "index.npy", segment.finish())


class SegmentWriter:
    """Encodes the frames of one segment, and stores their packets."""

    def __init__(
        self, encoder: Encoder, context: VideoCodecContext | PipedEncoder, file: IO[bytes]
    ) -> None:
        self._encoder, self._file, self._context = encoder, file, context
        self._rows: list[tuple[int, ...]] = []
        self._sources: dict[int, bytes] = {}

    def add(self, number: int, frame: VideoFrame, source: Packet | None, is_edited: bool) -> None:
        """`source` is the packet that `frame` was decoded from."""
        encoder = self._encoder
        if source and encoder.copies_packets and not is_edited:
            self._store(number, True, bytes(source))
            return
        if source and encoder.video.codec == encoder.choice.codec == "hevc":
            self._sources[number] = bytes(source)
        frame = convert_colours(frame, encoder.choice.pixels, encoder.choice.colour)
        frame.pts, frame.duration, frame.time_base = number, 1, 1 / encoder.video.clock.rate
        frame.pict_type = PictureType.NONE  # or the encoder copies the source's choice
        self._store_packets(self._context.encode(frame))

    def finish(self) -> np.ndarray:
        """Return the packets' index, in the order in which to decode them."""
        self._store_packets(self._context.encode())
        return np.array(
            sorted(self._rows) if self._encoder.copies_packets else self._rows, INDEX_ROW
        )

    def _store_packets(self, packets: Sequence[Packet]) -> None:
        for packet in packets:
            data, number = bytes(packet), packet.pts or 0
            if source := self._sources.pop(number, None):
                data = with_dynamic_metadata(data, source, self._encoder.video.extradata)
            alpha = (
                bytes(packet.get_sidedata(ALPHA_SIDE_DATA))
                if packet.has_sidedata(ALPHA_SIDE_DATA)
                else b""
            )
            self._store(number, packet.is_keyframe, data, alpha)

    def _store(self, number: int, is_key: bool, data: bytes, alpha: bytes = b"") -> None:
        self._rows.append((number, is_key, self._file.tell(), len(data), len(alpha)))
        self._file.writelines([data, alpha])


def segment_packets(folders: Sequence[Path], first: int, stamps: np.ndarray) -> Iterator[Packet]:
    """Yield the segments' packets in decoding order, with their final timestamps.

    `stamps` holds the timestamps of the frames from number `first` on, then the last one's end.
    """
    order = np.concatenate([np.load(folder / "index.npy")["frame"] for folder in folders]) - first
    # A packet is decoded at the time of an earlier frame, as far back as any must wait.
    delay = int((np.arange(len(order)) - order).max())
    lead_in = stamps[0] - np.arange(delay, 0, -1) * (stamps[1] - stamps[0])
    decode_times = iter(np.concatenate([lead_in, stamps]))
    for folder in folders:
        with (folder / "packets").open("rb") as file:
            for number, is_key, offset, size, alpha in np.load(folder / "index.npy").tolist():
                file.seek(offset)
                packet = Packet(file.read(size))
                start, end = stamps[number - first : number - first + 2].tolist()
                packet.pts, packet.dts = start, int(next(decode_times))
                packet.duration = end - start
                packet.is_keyframe = bool(is_key)
                if alpha:
                    side_data = PacketSideData(
                        packet_sidedata_type_from_literal(ALPHA_SIDE_DATA), alpha
                    )  # type: ignore[call-arg]
                    side_data.update(file.read(alpha))
                    packet.set_sidedata(side_data)
                yield packet
