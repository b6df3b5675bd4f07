"""Scan FG-NET's adults, and measure how well the groups match the real people."""

import argparse
import json
import shutil
import tempfile
from collections import Counter, defaultdict
from math import comb
from pathlib import Path

import agetool
from agetool.cast.catalogue import open_catalogue


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fgnet", type=Path)
    photos = [p for p in parser.parse_args().fgnet.glob("*.JPG") if int(p.name[4:6]) >= 18]
    groups = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "adults")).mkdir()
        for photo in photos:
            shutil.copy(photo, folder)
        found = agetool.scan(folder, Path(scratch, "cast.toml"), jobs="auto")
        with open_catalogue(found.analysis) as catalogue:
            for face, group, _ in catalogue.listing():
                groups[group][catalogue.place_of(catalogue.face(face).digest).name[:3]] += 1
    people = sum(groups.values(), Counter())
    shared = [group for group in groups.values() if group.total() > 1]
    together = sum(comb(count, 2) for group in shared for count in group.values())
    figures = {
        "faces": people.total(),
        "people": len(people),
        "groups": len(groups),
        "groups of several faces": len(shared),
        "purity of those": sum(max(g.values()) for g in shared) / sum(g.total() for g in shared),
        "pairs of one person in one group": together / sum(comb(n, 2) for n in people.values()),
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
