"""See how many of a person's FG-NET photos `--match` finds, by the years from its reference."""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

import agetool
from agetool.media.photos.photo import Photo
from agetool.pipeline.analyse import analyse_pictures
from agetool.pipeline.selection import age_of
from agetool.tracking.grouping import TrackGroup, grouped, matched

GAPS = (5, 10, 20, 100)  # years from the nearest reference, at which each reported band ends


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="FG-NET's folder of files such as 001A02.JPG")
    models, people = agetool.Models(recogniser="built-in"), defaultdict(list)
    thresholds = models.face_models.recognise.thresholds
    for path in sorted(parser.parse_args().images.glob("*A*")):
        tracks = analyse_pictures([Photo(path).frame_at(0)], models).tracks
        people[path.name[:3]].append((int(path.name[4:6]), grouped(tracks, thresholds)))

    def age_of_group(group: TrackGroup) -> float:
        return age_of(group.tracks, models)

    for count in (1, 3):
        found, false = defaultdict(list), []
        for person, photos in people.items():
            usable = [photo for photo in photos if photo[1]]
            # The references are spread evenly over the ages at which the person was photographed.
            chosen = [usable[len(usable) * (2 * n + 1) // (2 * count)] for n in range(count)]
            references = [groups[0].identity for _, groups in chosen]
            for other, theirs in people.items():
                for age, groups in (p for p in theirs if not any(p is own for own in chosen)):
                    is_matched = bool(matched(groups, references, thresholds, age_of_group)[0])
                    gap = min(abs(age - known) for known, _ in chosen)
                    (found[np.searchsorted(GAPS, gap)] if other == person else false).append(
                        is_matched
                    )
        shares = [
            f"up to {GAPS[n]} years: {np.mean(f):.0%} of {len(f)}" for n, f in sorted(found.items())
        ]
        print(f"{count} references: {'; '.join(shares)}; other people's: {np.mean(false):.2%}")


if __name__ == "__main__":
    main()
