"""Score estimators on a pack's held-out faces, less the copies of training pictures, by group."""

import argparse
from pathlib import Path

import numpy as np

from agetool.networks.runtime import Network
from agetool.networks.weight_files import chosen_estimator
from agetool.training.data.packs import Pack
from agetool.training.data.statistics import NAMES, groups_of
from agetool.training.models.estimator import scores_for


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pack", type=Path)
    parser.add_argument("estimators", nargs="*", default=["plain", "dssae"])
    args = parser.parse_args()
    pack = Pack.read(args.pack)
    rows = pack.held_out_rows(pack.has_mesh)
    print(f"{(pack.held_out & pack.has_mesh).sum() - len(rows)} copies were left out.\n")
    networks = (Network("estimator", chosen_estimator(name)) for name in args.estimators)
    scores = [scores_for(pack, rows, network) for network in networks]
    groups = groups_of(pack.ages[rows].mean(1), pack.sexes[rows], pack.races[rows])
    members = {"All": np.ones(len(rows), bool)}
    members |= {name: groups[kind] == name for kind, names in NAMES.items() for name in names}
    print(f"| Group | Faces | {' | '.join(scores[0])} |\n|{'---|' * (2 + len(scores[0]))}")
    for name, own in members.items():
        if own.any():
            cells = (", ".join(f"{np.nanmean(m[k][own]):.1f}" for m in scores) for k in scores[0])
            print(f"| {name} | {own.sum():,} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
