"""The ranges of each source that a timeline uses, and pointing its clips at their results."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any

from agetool.errors import AgetoolError
from agetool.jobs.conform.cut import frames_in, otio, shown_range, time_range
from agetool.jobs.conform.media_finder import is_sequence
from agetool.media.photos.photo import Photo
from agetool.media.sequences.frame_file import frame_rate
from agetool.media.sequences.sequence import ImageSequence, SequencePattern
from agetool.media.timeline import merged
from agetool.media.video.clip import Clip
from agetool.pipeline.paths import output_name_for

Source = Clip | ImageSequence | Photo
SLACK = 1  # frames by which a clip may pass the end of its media, where rates were rounded


@dataclass(frozen=True)
class Use:
    """One clip of the timeline."""

    clip: Any
    frames: range  # of its source, counted from 0, with the handles
    origin: Fraction  # the clip's time for the source's first frame, in frames
    rate: Fraction  # of the source


@dataclass(frozen=True)
class Excerpt:
    """A range of one source that is aged as one file, and the clips that show it."""

    source: Path
    span: range | None  # frames counted from 0, or None for the whole source
    uses: Sequence[Use]
    name: Path  # of its result, inside the output folder

    def point_at(self, result: Path | None, frames: int) -> None:
        """Make its clips show a result of so many frames, or else the source where it was found."""
        path, start = result or self.source, self.span.start if self.span else 0
        for use in self.uses:
            clip, old = use.clip, use.clip.media_reference
            clip.source_range = clip.trimmed_range()  # it may have been the whole of the old media
            if pattern := SequencePattern.of(path):
                new = clip.media_reference
                new.target_url_base = f"{path.parent.absolute().as_uri()}/"
                if result:
                    new.start_frame = next(iter(_numbers(self.source))) + start
                    new.name_prefix = pattern.before
            else:
                new = otio().schema.ExternalReference(path.absolute().as_uri(), old.available_range)
                if not result:
                    new.metadata.update(old.metadata)
            if result and self.span:
                new.available_range = time_range(clip, use.origin + start, frames, use.rate)
            # Editing programs relink by the clip's name, where that is its file's.
            names = {self.source.stem.lower(): path.stem, self.source.name.lower(): path.name}
            names |= {clip.name: path.name} if clip.name.isdigit() else {}  # an EDL's event
            clip.name = names.get(clip.name.lower(), clip.name) if result else clip.name
            new.name, clip.media_reference = path.name, new


def _numbers(sequence: Path) -> list[int]:
    pattern = SequencePattern.of(sequence)
    return list(pattern.files()) if pattern else []


def excerpts_of(
    clips: Sequence[Any],
    sources: Sequence[Path],
    handles: int,
    lossless: bool,
    opened: Callable[[Path], Source],
) -> list[Excerpt]:
    """Return the excerpts by source. Ranges that touch or overlap become one."""
    clips_by_source = defaultdict[Path, list[Any]](list)
    for clip, source in zip(clips, sources, strict=True):
        clips_by_source[source].append(clip)
    excerpts, taken = [], set[str]()
    for source, own in clips_by_source.items():
        footage, name = opened(source), Path(output_name_for(source, lossless))
        stem = name.stem.replace("#", "").strip("._- ") or "frames"
        stem = next(
            s for n in count(1) if (s := f"{stem}_{n}" if n > 1 else stem).lower() not in taken
        )
        taken.add(stem.lower())
        # A part of a clip whose frame rate varies would not start on a whole frame of the timeline.
        if isinstance(footage, Photo) or (
            isinstance(footage, Clip) and not footage.probe.has_constant_rate
        ):
            uses = [Use(clip, range(0), Fraction(0), footage.clock.rate) for clip in own]
            excerpts.append(Excerpt(source, None, uses, name.with_stem(stem)))
            continue
        uses = list(_uses(own, footage, handles))
        for span in merged(use.frames for use in uses):
            label = f"{stem}_{span[0]}-{span[-1]}"
            place = name.with_stem(label) if isinstance(footage, Clip) else Path(label, name)
            excerpts.append(Excerpt(source, span, [u for u in uses if u.frames[0] in span], place))
    return excerpts


def _uses(clips: Sequence[Any], footage: Clip | ImageSequence, handles: int) -> Iterator[Use]:
    numbers = list(footage.files) if isinstance(footage, ImageSequence) else []
    length = numbers[-1] + 1 - numbers[0] if numbers else footage.expected_frames
    for clip in clips:
        reference, clock = clip.media_reference, footage.clock
        rate = (is_sequence(reference) and frame_rate(reference.rate)) or clock.rate
        if clip.source_range is None and reference.available_range is None:
            clip.source_range = otio().opentime.TimeRange(
                *(otio().opentime.RationalTime(n, float(rate)) for n in (0, length))
            )
        start, end = shown_range(clip, rate)
        first = frames_in(clip.trimmed_range().start_time, rate)
        if reference.available_range is not None:
            origin = frames_in(reference.available_range.start_time, rate)
            origin += numbers[0] - reference.start_frame if numbers else 0
        else:  # an EDL goes by the file's timecode
            origin = Fraction(clock.count_of(clock.timecode or "") or 0)
            origin = origin if first >= origin else Fraction(0)
        is_retimed = any(getattr(effect, "time_scalar", 1) != 1 for effect in clip.effects)
        last = first if is_retimed else frames_in(clip.trimmed_range().end_time_exclusive(), rate)
        if not 0 <= first - origin < length or last - origin > length + SLACK:
            raise AgetoolError(
                f"The clip {clip.name!r} uses frames {math.floor(first - origin)} to "
                f"{math.ceil(last - origin) - 1} of {footage.path}, which has {length}. Check that "
                "this is its media, with its timecode, and for an EDL check --fps."
            )
        low, high = math.floor(start - origin) - handles, math.ceil(end - origin) + handles
        yield Use(clip, range(max(low, 0), min(high, length)), origin, rate)
