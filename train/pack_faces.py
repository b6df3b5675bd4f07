"""Pack a public face set, with its labels and MediaPipe's meshes, for `agetool train`.

MediaPipe pins an old NumPy and has no build past Python 3.12. So this runs in a Python 3.12
environment of its own, and imports nothing from agetool. docs/training.md describes the format.
"""

import argparse
import csv
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from mediapipe.python.solutions.face_mesh import FaceMesh
from scipy.io import loadmat

PACK_VERSION = 1
MESH_POINTS = 468
LONGEST_SIDE, LONGEST_BACKGROUND_SIDE = 1280, 512  # pixels; larger pictures are shrunk
UTK_RACES = {"0": "european-mena", "1": "african", "2": "asian-latino", "3": "indian"}
FAIRFACE_RACES = {
    "Black": "african",
    "East Asian": "asian-latino",
    "Southeast Asian": "asian-latino",
    "Latino_Hispanic": "asian-latino",
    "White": "european-mena",
    "Middle Eastern": "european-mena",
    "Indian": "indian",
}
HAIR_BGR, UNLABELLED_BGR = (204, 0, 0), (255, 255, 255)
# Clothing Co-Parsing's classes for hair, skin, glasses and sunglasses, and their colours in a mask.
CLOTHING_BGR = {19: HAIR_BGR, 41: (120, 160, 200), 17: (0, 204, 204), 47: (0, 204, 204)}
LAST_WOMAN_IN_ALL_AGE_FACES = 7380
FIRST_TEST_CONGRESS = 103  # later members' portraits are kept for testing
THUMBNAIL_BYTES = 12_000  # a portrait no larger than this has too little detail to use
HELD_OUT_BELOW = 26  # the first byte of a picture's digest: about one in ten


@dataclass(frozen=True)
class Sample:
    """One picture of a set, with whatever labels the set gives it."""

    path: Path
    ages: tuple[float, float] = (np.nan, np.nan)  # lowest and highest
    sex: str = ""
    race: str = ""
    mask: Path | None = None
    person: str = ""
    held_out: bool | None = None  # None: one in ten, by the file's content


def utkface(folder: Path) -> Iterator[Sample]:
    """Keep one of each group of identical files, or none if their ages disagree."""
    copies = defaultdict(list)
    for path in sorted(folder.glob("*.jpg")):
        if name := re.match(r"(\d+)_([01])_([0-4])_\d+", path.name):
            copies[hashlib.sha256(path.read_bytes()).digest()].append((path, name.groups()))
    for group in copies.values():
        if len({labels[0] for _, labels in group}) == 1:
            path, (age, sex, race) = group[0]
            ages = (float(age), float(age))
            yield Sample(path, ages, ("male", "female")[int(sex)], UTK_RACES.get(race, ""))


def fairface(folder: Path) -> Iterator[Sample]:
    for split in ("train", "val"):
        with (folder / f"fairface_label_{split}.csv").open(newline="") as table:
            for row in csv.DictReader(table):
                path = folder / split / Path(row["file"]).name
                if path.exists():
                    low, high = [*re.findall(r"\d+", row["age"]), "85"][:2]
                    ages, race = (float(low), float(high)), FAIRFACE_RACES[row["race"]]
                    yield Sample(path, ages, row["gender"].lower(), race, held_out=split == "val")


def all_age_faces(folder: Path) -> Iterator[Sample]:
    for path in sorted(folder.glob("*.jpg")):
        number, age = map(int, path.stem.split("A"))
        sex = "female" if number <= LAST_WOMAN_IN_ALL_AGE_FACES else "male"
        yield Sample(path, (age, age), sex, "asian-latino")


def celebamask(folder: Path) -> Iterator[Sample]:
    for path in sorted((folder / "train_img_all").glob("*.jpg")):
        yield Sample(path, mask=folder / "train_label_all" / f"{path.stem}.png")


def figaro(folder: Path) -> Iterator[Sample]:
    for path in sorted(folder.glob("Original/Training/*-org.jpg")):
        yield Sample(path, mask=folder / "GT/Training" / path.name.replace("org.jpg", "gt.pbm"))


def clothing(folder: Path) -> Iterator[Sample]:
    for path in sorted(folder.glob("photos/*.jpg")):
        mask = folder / "annotations/pixel-level" / f"{path.stem}.mat"
        yield Sample(path, mask=mask if mask.exists() else None)


def congress(folder: Path) -> Iterator[Sample]:
    with (folder / "members.csv").open(newline="", encoding="utf-8") as table:
        rows = list(csv.DictReader(table))
    recent = {row["icpsr"] for row in rows if int(row["congress"]) >= FIRST_TEST_CONGRESS}
    portraits = defaultdict(list)
    for path in sorted(folder.glob("images/**/*.jpg")):
        portraits[path.stem].append(path)
    for member in sorted({row["icpsr"] for row in rows} - recent):
        if versions := portraits[member]:
            path = max(versions, key=lambda version: version.stat().st_size)
            if path.stat().st_size > THUMBNAIL_BYTES:
                yield Sample(path)


def unlabelled(folder: Path) -> Iterator[Sample]:
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() in (".jpg", ".jpeg", ".png"):
            yield Sample(path)


def people(folder: Path) -> Iterator[Sample]:
    """A folder for each person. The last fifth of them are held out."""
    folders = sorted(path for path in folder.iterdir() if path.is_dir())
    for number, person in enumerate(folders):
        for sample in unlabelled(person):
            yield Sample(sample.path, person=person.name, held_out=number >= 0.8 * len(folders))


READERS = {
    "utkface": utkface,
    "fairface": fairface,
    "all-age-faces": all_age_faces,
    "celebamask": celebamask,
    "figaro": figaro,
    "clothing": clothing,
    "congress": congress,
    "people": people,
    "faces": unlabelled,
    "backgrounds": unlabelled,
}


def find_mesh(mesher: FaceMesh, bgr: np.ndarray) -> np.ndarray:
    """Return (468, 3) points in pixels, or NaN where MediaPipe finds no face."""
    pad = min(bgr.shape[:2]) // 4  # its detector misses a face that fills the picture
    rgb = cv2.copyMakeBorder(bgr[..., ::-1], pad, pad, pad, pad, cv2.BORDER_CONSTANT)
    found = mesher.process(rgb).multi_face_landmarks
    if not found:
        return np.full((MESH_POINTS, 3), np.nan, np.float32)
    points = np.array([(p.x, p.y, p.z) for p in found[0].landmark[:MESH_POINTS]])
    height, width = rgb.shape[:2]
    return (points * (width, height, width) - (pad + 0.5, pad + 0.5, 0)).astype(np.float32)


def mask_file(path: Path | None, size: tuple[int, int]) -> bytes:
    """Return a colour-coded PNG of that width and height. A bitmap labels only the hair."""
    if path is None:
        return b""
    if path.suffix == ".mat":
        colours = np.array([CLOTHING_BGR.get(number, (0, 0, 0)) for number in range(256)], np.uint8)
        mask = colours[loadmat(path)["groundtruth"]]
    else:
        mask = cv2.imread(str(path))
    mask = cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
    if path.suffix == ".pbm":
        mask = np.where(mask > 0, HAIR_BGR, UNLABELLED_BGR).astype(np.uint8)
    return cv2.imencode(".png", mask)[1].tobytes()


def joined(name: str, files: list[bytes]) -> dict[str, np.ndarray]:
    """Return the files' bytes end to end, and the offset at which each starts."""
    return {
        f"{name}_bytes": np.frombuffer(b"".join(files), np.uint8),
        f"{name}_offsets": np.cumsum([0, *map(len, files)]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=READERS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pack", type=Path, help="the .npz file to write")
    args = parser.parse_args()
    mesher = FaceMesh(static_image_mode=True, refine_landmarks=True, min_detection_confidence=0.4)
    samples, images, masks, meshes = [], [], [], []
    for sample in READERS[args.kind](args.folder):
        data = sample.path.read_bytes()
        bgr = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
        if bgr is None:
            print(f"Skipped {sample.path}: not a readable picture.")
            continue
        scale = (LONGEST_BACKGROUND_SIDE if args.kind == "backgrounds" else LONGEST_SIDE) / max(
            bgr.shape
        )
        if scale < 1:
            bgr = cv2.resize(bgr, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            data = cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, 95))[1].tobytes()
        samples.append(sample)
        images.append(data)
        masks.append(mask_file(sample.mask, bgr.shape[1::-1]))
        meshes.append(find_mesh(mesher, bgr))
    if not samples:
        parser.error(f"{args.folder} holds no pictures laid out as {args.kind}")
    held_out = [
        hashlib.sha256(data).digest()[0] < HELD_OUT_BELOW
        if sample.held_out is None
        else sample.held_out
        for sample, data in zip(samples, images, strict=True)
    ]
    np.savez(
        args.pack,
        version=PACK_VERSION,
        **joined("image", images),
        **joined("mask", masks),
        meshes=np.stack(meshes),
        ages=np.array([s.ages for s in samples], np.float32),
        sexes=np.array([s.sex for s in samples]),
        races=np.array([s.race for s in samples]),
        people=np.array([s.person for s in samples]),
        held_out=np.array(held_out),
    )
    print(f"{args.pack}: {len(samples)} pictures, {np.isfinite(meshes)[:, 0, 0].sum()} with a mesh")


if __name__ == "__main__":
    main()
