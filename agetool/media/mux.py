"""Joining new video to everything else in the source: sound, subtitles, chapters and tags."""

import shutil
import subprocess
from pathlib import Path

import ffmpeg
import imageio_ffmpeg

from agetool.errors import AgetoolError
from agetool.media.clip import Clip, open_clip
from agetool.media.notice import with_notice

SUFFIXES = (".avi", ".m4v", ".mkv", ".mov", ".mp4", ".webm")  # these hold a comment
TEXT_SUBTITLES = {
    ".m4v": "mov_text",
    ".mkv": "ass",
    ".mov": "mov_text",
    ".mp4": "mov_text",
    ".webm": "webvtt",
}


class Muxer:
    def __init__(self, clip: Clip, output: Path, video_codec: str) -> None:
        self._clip, self._output, self._video_codec = clip, output, video_codec
        self.notes: list[str] = []
        container, _ = open_clip(clip.path)
        with container:
            others = [stream for stream in container.streams if stream.index != clip.stream_index]
            self._kinds = {stream.index: stream.type for stream in others}
            # The timecode travels as a tag, from which the muxer makes its track again.
            self._codecs = {
                stream.index: "copy"
                for stream in others
                if not (stream.type == "data" and "timecode" in stream.metadata)
            }

    def rehearse(self, video: Path, scratch: Path) -> None:
        """Find out, with a frame of `video`, how each stream can be carried, or refuse."""
        if not self._run(video, scratch, self._codecs, t=0.2):
            return
        if problem := self._run(video, scratch, {}):
            raise AgetoolError(f"Cannot write {self._output}: {problem}. Name it .mkv.")
        suffix = self._output.suffix.lower()
        for index in list(self._codecs):
            kind, text = self._kinds[index], TEXT_SUBTITLES.get(suffix, "copy")
            if not self._run(video, scratch, {index: "copy"}, t=0.2):
                continue
            if kind == "subtitle" and not self._run(video, scratch, {index: text}, t=0.2):
                self._codecs[index] = text
                self.notes.append(f"Subtitle stream {index} was converted to {text}.")
            elif kind in ("audio", "subtitle"):
                raise AgetoolError(
                    f"{self._output} cannot hold {kind} stream {index} of {self._clip.path}. "
                    f"Name it {'.mov' if suffix == '.mkv' else '.mkv'}."
                )
            else:
                del self._codecs[index]
                self.notes.append(f"A {suffix} file cannot carry {kind} stream {index}: left out.")

    def join(self, video: Path, path: Path, altered: bool) -> None:
        tags = {"metadata": f"comment={with_notice(self._clip.comment)}"} if altered else {}
        if problem := self._run(video, path, self._codecs, **tags):
            raise AgetoolError(f"Cannot write {self._output}: {problem}. Check the free space.")

    def _run(self, video: Path, path: Path, codecs: dict[int, str], **extra: object) -> str:
        """Return FFmpeg's complaint, or nothing."""
        source, own = ffmpeg.input(str(self._clip.path.absolute())), self._clip.stream_index
        options = {f"c:{n}": codec for n, codec in enumerate(["copy", *codecs.values()])}
        numbered = enumerate([own, *codecs])
        options |= {f"map_metadata:s:{n}": f"1:s:{index}" for n, index in numbered}
        if self._video_codec == "hevc" and path.suffix in (".m4v", ".mov", ".mp4"):
            options["tag:0"] = "hvc1"  # the only tag that Apple's players open
        streams = [ffmpeg.input(str(video))["v"], *(source[str(index)] for index in codecs)]
        job = ffmpeg.output(*streams, str(path), map_metadata=1, map_chapters=1, **options, **extra)
        program, *arguments = job.compile(shutil.which("ffmpeg") or imageio_ffmpeg.get_ffmpeg_exe())
        if not codecs:  # ffmpeg-python leaves out an input that gives only tags and chapters
            arguments[2:2] = ["-i", str(self._clip.path.absolute())]
        command = [program, "-nostdin", "-y", "-v", "error", "-copyts", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        complaint = done.stderr.strip().partition("\n")[0].rpartition("] ")[2].rstrip(".")
        return (complaint or "FFmpeg stopped") if done.returncode else ""
