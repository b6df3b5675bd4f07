"""Reading and writing a timeline through OpenTimelineIO. Here it is called a cut."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

from agetool.errors import AgetoolError
from agetool.media.sequences.frame_file import frame_rate

ADAPTERS = {".otio": "otio_json", ".edl": "cmx_3600", ".xml": "fcp_xml"}
MAX_BYTES = 2**27
ANY_EDL_RATE = Fraction(60_000, 1001)  # at which any timecode can be read, dropping frames or not


def otio() -> Any:
    try:
        import opentimelineio
    except ImportError as error:
        raise AgetoolError(
            "--timeline needs OpenTimelineIO. Install agetool with its `timeline` extra, as "
            "docs/conform.md says."
        ) from error
    return opentimelineio


def _adapter(path: Path) -> str:
    if not (name := ADAPTERS.get(path.suffix.lower())):
        raise AgetoolError(
            f"{path} is not a timeline that agetool knows. Export it as OTIO, as an EDL, or as "
            "Final Cut Pro 7 XML."
        )
    return name


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:200]


class Cut:
    """A timeline's clips. An EDL states no frame rate, so it is read at `rate`."""

    def __init__(self, path: Path, rate: Fraction | None = None) -> None:
        self.path, adapter, adapters = path, _adapter(path), otio().adapters
        self.lacks_rate = adapter == "cmx_3600" and not rate
        # Cameras and editors round record times, so a mismatch of a frame is common and harmless.
        edl = {"rate": float(rate or ANY_EDL_RATE), "ignore_timecode_mismatch": True}
        try:
            if path.stat().st_size > MAX_BYTES:
                raise AgetoolError(f"{path} is over 128 MB. Export a reel at a time.")
            text = path.read_text("utf-8-sig")
        except OSError as error:
            raise AgetoolError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        except UnicodeError as error:
            raise AgetoolError(f"{path} is not UTF-8 text. Save it as plain UTF-8.") from error
        try:
            self._timeline = adapters.read_from_string(
                text, adapter, **edl if adapter == "cmx_3600" else {}
            )
            self._clips = list(self._timeline.find_clips())
        except Exception as error:  # the adapters' errors share no narrower base
            raise AgetoolError(
                f"{path} cannot be read as a timeline ({_one_line(error)}). Export it again, or in "
                "another format."
            ) from error

    @property
    def video_clips(self) -> Iterator[Any]:
        """The clips that show media: not sound, not generators, and not those switched off."""
        for clip in self._clips:
            is_generated = isinstance(clip.media_reference, otio().schema.GeneratorReference)
            holders = list(_holders(clip))
            if not is_generated and not _is_sound(clip) and all(each.enabled for each in holders):
                yield clip

    @property
    def sound_clips(self) -> list[Any]:
        return [clip for clip in self._clips if _is_sound(clip)]

    def text_for(self, path: Path) -> str:
        """Return the timeline in the format of the path's suffix."""
        adapter = _adapter(path)
        try:
            return otio().adapters.write_to_string(self._timeline.deepcopy(), adapter)
        except Exception as error:
            raise AgetoolError(
                f"{path} cannot hold this timeline ({_one_line(error)}). Name it .otio."
            ) from error


def _holders(item: Any) -> Iterator[Any]:
    while item is not None:
        yield item
        item = item.parent()


def _is_sound(clip: Any) -> bool:
    return any(getattr(each, "kind", None) == "Audio" for each in _holders(clip))


def shown_range(clip: Any, rate: Fraction) -> tuple[Fraction, Fraction]:
    """Return where a clip starts and ends in its media's time, in frames at `rate`.

    That takes in its transitions and any change of speed.
    """
    trimmed, visible = clip.trimmed_range(), clip.visible_range()
    first, start, end = (
        frames_in(time, rate)
        for time in (trimmed.start_time, visible.start_time, visible.end_time_exclusive())
    )
    speed = Fraction(1)
    for effect in clip.effects:
        speed *= Fraction(getattr(effect, "time_scalar", 1)).limit_denominator(10**6)
    ends = [first + (time - first) * abs(speed) for time in (start, end)]
    if speed < 0:  # programs disagree on which end of a reversed range is its start
        ends += [2 * first - time for time in ends]
    return min(ends), max(*ends, first + 1)


def frames_in(time: Any, rate: Fraction) -> Fraction:
    """Count a time's frames at another rate. 24 and 23.976 count alike, as their timecodes do."""
    own = frame_rate(time.rate) or Fraction(time.rate)
    frames = Fraction(time.value) * (1 if round(own) == round(rate) else rate / own)
    return frames.limit_denominator(1000)


def time_range(clip: Any, start: Fraction, frames: int, rate: Fraction) -> Any:
    """Return a range of frames at `rate`, as `frames_in` would read it for this clip."""
    own, opentime = clip.trimmed_range().duration.rate, otio().opentime
    unit = own if round(own) == round(rate) else float(rate)
    return opentime.TimeRange(*(opentime.RationalTime(float(n), unit) for n in (start, frames)))
