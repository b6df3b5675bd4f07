"""Cut an edit from clips of one person each, and see who is found and who is edited in it."""

import argparse
import tempfile
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image

import agetool
from agetool.imaging.picture import Picture
from agetool.pipeline.analyse import analyse_pictures
from agetool.tracking.track import Track

WIDTH, HEIGHT, SHOT_FRAMES, MOST_FRAMES = 768, 432, 16, 260
EDITED = 0.5  # the mean change around a face, in levels of 255, above which it counts as edited


class Source:
    """One person's clip. Its first frame is their reference, and is in no shot."""

    def __init__(self, path: Path, frames: int, models: agetool.Models) -> None:
        self.name, self._models = path.stem, models
        with av.open(path) as container:
            decoded = islice(container.decode(video=0), frames)
            pictures = (frame.to_ndarray(format="rgb24") for frame in decoded)
            self.frames = [
                cv2.resize(
                    p,
                    None,
                    fx=(z := min(900 / max(p.shape), 1)),
                    fy=z,
                    interpolation=cv2.INTER_AREA,
                )
                for p in pictures
            ]

    def panel(self, width: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Return a shot, reframed and regraded."""
        while True:
            start = rng.integers(8, len(self.frames) - SHOT_FRAMES)
            if tracks := analyse_pictures(
                [Picture.of_rgb(self.frames[start + SHOT_FRAMES // 2])], self._models
            ).tracks:
                break
        face = max(tracks, key=Track.area).place_at(0)
        zoom = rng.uniform(70, min(0.5 * width, 240)) / face.size
        matrix = cv2.getRotationMatrix2D((face.x, face.y), rng.normal(0, 5), zoom)
        matrix[:, 2] += np.array([width, HEIGHT]) * rng.uniform(0.42, 0.58, 2) - (face.x, face.y)
        saturation, flip = rng.choice([0, 0.6, 1, 1, 1.3]), rng.choice([1, -1])
        mix = (saturation * np.eye(3) + (1 - saturation) / 3) * np.exp(
            rng.normal(-0.05, 0.1, (3, 1))
        )
        curve = (255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.25))).astype(np.uint8)
        return [
            cv2.LUT(cv2.transform(cv2.warpAffine(frame, matrix, (width, HEIGHT)), mix), curve)[
                :, ::flip
            ]
            for frame in self.frames[start : start + SHOT_FRAMES]
        ]


def write_edit(sources: list[Source], shots: int, path: Path, seed: int) -> list[list[Source]]:
    """Write the edit, and return each shot's people from left to right."""
    rng, casts = np.random.default_rng(seed), []
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "20", "preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
        for shot in range(shots):
            lead = shot % len(sources)
            beside = rng.permutation(np.delete(np.arange(len(sources)), lead))[
                : rng.choice([0, 0, 1, 2])
            ]
            casts.append([sources[n] for n in rng.permutation([lead, *beside])])
            panels = [source.panel(WIDTH // len(casts[-1]), rng) for source in casts[-1]]
            for number, row in enumerate(zip(*panels, strict=True), shot * SHOT_FRAMES):
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(np.hstack(row)))
                frame.pts, frame.time_base = number, Fraction(1, 25)
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return casts


def lumas(path: Path) -> np.ndarray:
    with av.open(path) as container:
        return np.array([frame.to_ndarray()[:HEIGHT] for frame in container.decode(video=0)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="+", help="PATH, or PATH:N to use only the first N frames")
    parser.add_argument("--shots", type=int, default=27)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder to leave the edit and its scan in")
    args, models = parser.parse_args(), agetool.Models(detector="built-in", recogniser="built-in")
    names = [(*clip.rsplit(":", 1), MOST_FRAMES)[:2] for clip in args.clips]
    sources = [Source(Path(path), int(frames), models) for path, frames in names]
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        casts = write_edit(sources, args.shots, edit := folder / "edit.mp4", args.seed)
        scan = agetool.scan(edit, folder / "cast.toml", models=models, overwrite=True)
        print(f"{len(scan.people)} people of {len(sources)}, in {scan.shots} shots of {args.shots}")
        before = lumas(edit)
        for source in sources:
            Image.fromarray(source.frames[0]).save(reference := folder / f"{source.name}.png")
            options = {"encoding": agetool.Encoding(lossless=True), "overwrite": True}
            output, change = folder / "aged.mkv", agetool.Change(by=40)
            agetool.age(edit, output, change, match=reference, models=models, **options)
            changes = abs(lumas(output).astype("i2") - before).reshape(
                -1, SHOT_FRAMES, HEIGHT, WIDTH
            )
            own, others = [], []
            for cast, shot in zip(casts, changes, strict=True):
                for person, panel in zip(cast, np.split(shot, len(cast), 2), strict=True):
                    # A neighbour's hair may reach into a panel, but not to its middle.
                    middle = panel[:, HEIGHT // 2 - 60 :, panel.shape[2] // 2 - 60 :][:, :120, :120]
                    if person is source:
                        own += list(middle.mean((1, 2)) > EDITED)
                    else:
                        others += list(middle.any((1, 2)))
            print(
                f"--match {source.name}: edited in {sum(own)} of their {len(own)} frames, "
                f"and in {sum(others)} of other people's {len(others)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
