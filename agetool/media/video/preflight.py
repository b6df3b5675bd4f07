"""A one-frame trial of the output, which settles how each stream is kept before work starts."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.format import Flags

from agetool.errors import AgetoolError
from agetool.media.alteration_notice import CREDENTIALS_NOTE
from agetool.media.colour import space_of_tags
from agetool.media.timeline import Timeline
from agetool.media.video import captions, hdr
from agetool.media.video.clip import Clip, VideoSpec, open_clip
from agetool.media.video.codecs import EncoderChoice, Encoding, choices
from agetool.media.video.colour_tags import played_tags
from agetool.media.video.convert import convert_stream, copy_with_continuous_times
from agetool.media.video.encode import Encoder
from agetool.media.video.mp4_boxes import Mp4Metadata
from agetool.media.video.mux import (
    CAPTION_TRACK,
    CONSTANT_RATE_FORMATS,
    FORMATS,
    QUICKTIME,
    KeptStream,
    Muxer,
    descriptive_tags,
    is_cover,
    other_streams,
)

TEXT_SUBTITLES = {"matroska": "ass", "mov": "mov_text", "mp4": "mov_text", "webm": "webvtt"}
HOLDS_PCM = ("avi", "matroska", "mov", "mxf")
FAILURES = (av.FFmpegError, ValueError)
INTER_BITS_PER_PIXEL = 0.15  # assumed for inter-frame codecs, to estimate disk space


class Preflight:
    """Chooses an output's encoder and streams by writing one frame, or raises `AgetoolError`.

    The results are `muxer`, `notes` on what will be converted or lost, and the estimated bytes per
    frame of the video (`bytes_per_frame`) and of the other streams (`other_bytes`).
    """

    def __init__(
        self,
        output: Path,
        video: VideoSpec,
        encoding: Encoding,
        scratch: Path,
        clip: Clip | None,
        has_gpu: bool,
        only_video: bool,
    ) -> None:
        """`only_video` is for a worker, which writes segments and never joins them."""
        self._output, self._video, self._clip, self._scratch = output, video, clip, scratch
        self._suffix = output.suffix.lower()
        self._kind, self._trial = FORMATS[self._suffix], scratch / f"trial{self._suffix}"
        self.notes: list[str] = []
        if encoding.lossless and self._suffix != ".mkv":
            raise AgetoolError(f"{output} cannot hold lossless FFV1 video. Name it .mkv.")
        if clip and self._kind in CONSTANT_RATE_FORMATS and not clip.probe.has_constant_rate:
            if self._kind == "mxf":
                raise AgetoolError(f"{output} cannot hold a variable frame rate. Name it .mov.")
            self.notes.append("An .avi file has a constant frame rate, so times were rounded.")
        scratch.mkdir(parents=True, exist_ok=True)
        self.muxer = self._choose_encoder(encoding, has_gpu)
        if clip and not only_video:
            self._carry_hdr(clip)
            self._carry_streams(clip)
            self._carry_captions(clip)
            self._carry_metadata(clip)
            self._note_losses(clip)
        self._estimate_size()

    def _can_mux(self, muxer: Muxer) -> bool:
        timeline = Timeline(self._video.clock, self._origin + np.arange(3) * self._video.clock.step)
        try:
            muxer.join([self._scratch / "frame"], timeline, range(1), self._trial, True)
        except FAILURES as error:
            if isinstance(error, OSError) and error.errno == 28:  # the disk is full
                raise
            return False
        return True

    def _choose_encoder(self, encoding: Encoding, has_gpu: bool) -> Muxer:
        video, clip = self._video, self._clip
        probe = clip.probe if clip and not (encoding.codec or encoding.lossless) else None
        is_intra = bool(probe and probe.all_keyframes and probe.packets > 1)
        candidates = choices(video, self._suffix, encoding, has_gpu)
        for choice in candidates:
            muxer = self._try_encoder(choice, is_intra)
            if muxer and (untagged := self._as_played(choice)) != choice:
                muxer = self._try_encoder(untagged, is_intra)
            if muxer:
                self._note_changes(choice, encoding)
                return muxer
        first, options = video.first, candidates[0].options
        chosen = [f"{k} {v}" for k, v in options.items() if k in ("crf", "preset", "profile")]
        settings = ", ".join(chosen) or "its defaults"
        raise AgetoolError(
            f"Cannot write {self._output}: {candidates[0].encoder} with {settings} "
            f"does not take {first.width}x{first.height} {first.format.name} at "
            f"{float(video.clock.rate):g} frames a second in this kind of file. "
            "Check --preset, choose another --codec, or name it .mkv."
        )

    def _try_encoder(self, choice: EncoderChoice, is_intra: bool) -> Muxer | None:
        source = next(self._clip.frames()) if self._clip else None
        self._origin = source.stamp if source else 0
        global_header = bool(av.ContainerFormat(self._kind, "w").flags & Flags.global_header.value)
        shutil.rmtree(self._scratch / "frame", ignore_errors=True)
        try:
            encoder = Encoder(self._video, choice, global_header, is_intra)
            with encoder.segment(self._scratch / "frame") as segment:
                frame = source.frame if source else self._video.first
                segment.add(0, frame, source.packet if source else None, True)
        except FAILURES:
            return None
        return muxer if self._can_mux(muxer := Muxer(encoder, self._suffix, self._clip)) else None

    def _read_back(self) -> Clip | None:
        try:
            return Clip(self._trial)
        except AgetoolError:  # an encoder without a decoder
            return None

    def _as_played(self, choice: EncoderChoice) -> EncoderChoice:
        """Where the file has lost its matrix or range, choose those that a player will assume."""
        if not (trial := self._read_back()):
            return choice
        first, layout = trial.initial_video.first, av.VideoFormat(choice.pixels)
        intended = choice.colour.as_played(layout, first.width, first.height)
        is_kept = layout.is_rgb or first.format.is_rgb or played_tags(first) == intended
        return choice if is_kept else replace(choice, colour=played_tags(first))

    def _note_changes(self, choice: EncoderChoice, encoding: Encoding) -> None:
        video = self._video
        if self._clip and choice.codec != video.codec and not (encoding.codec or encoding.lossless):
            self.notes.append(f"The video was converted from {video.codec} to {choice.codec}.")
        if self._clip and not choice.holds_pixels:
            self.notes.append(
                f"{choice.encoder} cannot hold {video.first.format.name}, "
                f"so the pixels were converted to {choice.pixels}."
            )

    def _carry_hdr(self, clip: Clip) -> None:
        """Where the codec cannot hold HDR metadata, have the FFmpeg command make a template.

        Only the command can move that metadata from the frames to the container.
        """
        choice, side_data = self.muxer.encoder.choice, self._video.first.side_data
        if choice.codec == self._video.codec or choice.encoder in hdr.PARAMETERS:
            return
        if any(side_data.get(name) for name in hdr.STATIC):
            template = self._scratch / "template.mkv"
            options = {"frames:v": 1, "c:v": choice.encoder, "pix_fmt": choice.pixels}
            options |= (
                {"profile:v": choice.options["profile"]} if "profile" in choice.options else {}
            )
            if convert_stream(
                clip.path, clip.stream_index, template, bundled=True, **options
            ) and self._can_mux(with_template := replace(self.muxer, template=template)):
                self.muxer = with_template

    def _carry_streams(self, clip: Clip) -> None:
        container, own = open_clip(clip.path)
        with container:
            kinds = {
                s.index: "cover art" if is_cover(s) else s.type
                for s in other_streams(container, own)
            }
        for index, kind in kinds.items():
            if self._try_stream(KeptStream(index)) or self._try_converted_stream(clip, index, kind):
                continue
            if kind in ("audio", "subtitle"):
                raise AgetoolError(
                    f"{self._output} cannot hold {kind} stream {index} of {clip.path}. "
                    f"Name it {'.mov' if self._suffix == '.mkv' else '.mkv'}."
                )
            self.notes.append(
                f"FFmpeg cannot carry {kind} stream {index} into a {self._suffix} file: left out."
            )

    def _try_stream(self, item: KeptStream) -> bool:
        if works := self._can_mux(
            muxer := replace(self.muxer, kept_streams=[*self.muxer.kept_streams, item])
        ):
            self.muxer = muxer
        return works

    def _try_converted_stream(self, clip: Clip, index: int, kind: str) -> bool:
        """Convert subtitles to the container's text format, or sound to PCM. Nothing lossy."""
        options: dict[str, Any]
        if kind == "subtitle" and (codec := TEXT_SUBTITLES.get(self._kind)):
            name, options = f"{index}{self._suffix}", {"c:s": codec}
        elif kind == "audio" and self._kind in HOLDS_PCM:
            name, options = f"{index}.mov", {"c:a": (codec := "pcm_s24le")}
            if self._kind == "mxf":
                options["ar"], codec = 48_000, f"{codec} at 48 kHz"
        else:
            return False
        path, source, source_index = self._scratch / name, clip.path, index
        if clip.probe.offsets:
            try:
                source, source_index = (
                    copy_with_continuous_times(clip, index, self._scratch / f"{index}.rejoined"),
                    0,
                )
            except FAILURES:
                return False
            if kind == "audio":  # the short gap at each discontinuity becomes silence
                options["af"] = "aresample=async=1:min_hard_comp=0.005"
        if convert_stream(source, source_index, path, **options) and self._try_stream(
            KeptStream(index, path)
        ):
            self.notes.append(f"{kind.capitalize()} stream {index} was converted to {codec}.")
            return True
        return False

    def _carry_captions(self, clip: Clip) -> None:
        """Leave captions in the video where the encoder can, or else give them a track."""
        encoder, track = self.muxer.encoder.choice.encoder, self._scratch / "captions.mov"
        if not clip.probe.has_captions or encoder in captions.ENCODERS:
            return
        if not captions.write_caption_track(clip, track):
            return
        text, codec = (
            self._scratch / f"captions-as-text{self._suffix}",
            TEXT_SUBTITLES.get(self._kind),
        )
        if self._kind == "mov" and self._try_stream(KeptStream(CAPTION_TRACK, track)):
            self.notes.append("The closed captions were moved to a CEA-608 track.")
        elif (
            codec
            and convert_stream(track, 0, text, scodec=codec)
            and self._try_stream(KeptStream(CAPTION_TRACK, text))
        ):
            self.notes.append(f"The closed captions were converted to {codec} subtitles.")
        else:
            self.notes.append(f"{encoder} in {self._suffix} cannot keep the closed captions.")

    def _carry_metadata(self, clip: Clip) -> None:
        if clip.is_quicktime:
            self.muxer = replace(self.muxer, metadata=(metadata := Mp4Metadata.read(clip.path)))
            self.notes += [CREDENTIALS_NOTE] * metadata.is_signed
            if metadata.xmp and self._kind in CONSTANT_RATE_FORMATS:
                self.notes.append(f"A {self._suffix} file cannot keep the XMP.")
            if metadata.has_makers_data and self._kind not in QUICKTIME:
                self.notes.append(f"A {self._suffix} file cannot keep the camera maker's own data.")

    def _note_losses(self, clip: Clip) -> None:
        """Read the trial back, since a muxer silently drops what it cannot store."""
        self._can_mux(self.muxer)
        if not (trial := self._read_back()):
            return
        before, after = _properties(clip, clip.video), _properties(trial, trial.initial_video)
        lost = [name for name, value in before.items() if value and after[name] != value]
        if tags := sorted(descriptive_tags(clip.path) - descriptive_tags(self._trial)):
            lost.append(f"these tags: {', '.join(tags)}")
        if lost:
            choice = self.muxer.encoder.choice
            self.notes.append(f"{choice.codec} in {self._suffix} cannot keep {', '.join(lost)}.")

    def _estimate_size(self) -> None:
        """One frame is a poor sample, so the source's own bit rate counts too."""
        first, choice, clip = self._video.first, self.muxer.encoder.choice, self._clip
        size = (self._scratch / "frame" / "packets").stat().st_size
        if not av.Codec(choice.codec).intra_only and choice.codec != "ffv1":
            size = round(first.width * first.height * INTER_BITS_PER_PIXEL / 8)
        self.other_bytes = 0
        if clip:
            size = max(
                size,
                clip.probe.video_bytes // clip.probe.packets * (choice.codec == self._video.codec),
            )
            self.other_bytes = (
                max(clip.path.stat().st_size - clip.probe.video_bytes, 0) // clip.probe.packets
            )
        self.bytes_per_frame = float(size)


def _properties(clip: Clip, video: VideoSpec) -> dict[str, object]:
    matrix, first = video.display_matrix, video.first
    turn = None if matrix is None else np.sign(matrix[[0, 1, 3, 4]]).tolist()
    return {
        **{name: bool(video.first.side_data.get(kind)) for kind, name in hdr.NAMES.items()},
        "the rotation": turn if turn != [1, 0, 0, 1] else None,
        "the pixel aspect": round(float(video.aspect), 2) if video.aspect != 1 else None,
        "the field order": clip.picture(first, video).field_rows,
        "the HDR or linear transfer": space_of_tags(first.color_trc, first.color_primaries),
        "the timecode": clip.clock.timecode,
        "the reel name": clip.reel,
        "the chapters": clip.has_chapters,
    }
