"""Finding the streams of a clip that would keep the unedited face."""

from collections.abc import Callable, Iterator

import av
import numpy as np
from av import VideoStream
from av.container import InputContainer
from av.stream import Stream

from agetool.media.video.clip import Clip, open_clip, tag
from agetool.media.video.mux import is_cover

ShowsFace = Callable[[np.ndarray], bool]  # takes (height, width, 3) uint8 RGB


def unedited_streams(clip: Clip, shows_face: ShowsFace) -> Iterator[tuple[int, str]]:
    """Yield each such stream's index, and what to call it. Cover art without a face is not one."""
    container, own = open_clip(clip.path)
    with container:
        for stream in container.streams:
            kind = tag("mimetype", stream) or ""
            if is_cover(stream):
                if _may_show_face(container, stream, shows_face):
                    yield stream.index, "Cover art"
            elif stream.type == "video" and stream.index != own.index:
                yield stream.index, "Video"
            elif stream.type == "attachment" and kind.startswith(("image/", "video/")):
                yield stream.index, "Attachment"


def _may_show_face(container: InputContainer, cover: Stream, shows_face: ShowsFace) -> bool:
    try:
        with av.open(container.name) as again:  # a cover is among the first packets
            stream = again.streams[cover.index]
            assert isinstance(stream, VideoStream)
            frame, *_ = stream.decode(next(again.demux(stream))) + stream.decode()
    except av.FFmpegError, ValueError, StopIteration:
        return True
    return shows_face(frame.to_ndarray(format="rgb24"))
