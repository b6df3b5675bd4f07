"""The CAAE's first stage: weights by regression and reconstruction, in minutes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor
from torch.nn.functional import avg_pool2d, normalize

from agetool.ageing.layout import TONE_SIZE
from agetool.errors import AgetoolError
from agetool.faces import landmarks
from agetool.faces.landmarks import Placement
from agetool.imaging.geometry import blur, ramp
from agetool.networks.caae import Caae, mirrored
from agetool.training.data.augment import mirror_order
from agetool.training.data.packs import Pack
from agetool.training.models.caae import lines
from agetool.training.models.caae.cohorts import KNOTS, OLD, YOUNG, Cohorts, condition_of
from agetool.training.models.caae.gains import Gains, restored_shapes, restored_tones
from agetool.training.models.caae.trainable import TrainableCaae
from agetool.training.models.caae.unwrap import HALF, Face, Unwrapper, folded, halved

PLENTY = 1400  # faces
CHROMA_WEIGHT = torch.tensor([1.0, 3, 3])[:, None, None]  # chroma varies less, and shows as much


@dataclass(frozen=True)
class CaaeDesign:
    """The `[network]` table of a CAAE recipe."""

    latent: int
    tones: int
    shapes: int
    atoms: int
    donors: dict[str, float]  # each pack's share of the lines
    line_contrast: float  # of lines at 75, as a multiple of the donors' own
    gains: dict[str, float]  # the fields of `Gains`
    by_race: bool = True


def _factored(curves: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """Split (sexes, races, knots, ...) curves into coefficients and a basis."""
    left, sizes, basis = torch.linalg.svd(curves.flatten(0, 2).flatten(1), full_matrices=False)
    coefficients = (left * sizes)[:, :rank].unflatten(0, curves.shape[:3])
    return coefficients, basis[:rank].unflatten(1, curves.shape[3:])


def _shapes(faces: Sequence[Face]) -> Tensor:
    """Align on the upper face, which grows least, so that a jaw grows down and eyes stay put."""
    meshes = np.stack([face.mesh for face in faces])
    shapes = landmarks.frontal(meshes)
    shapes = (shapes + shapes[:, mirror_order(meshes[:2000])] * (-1, 1, 1)) / 2
    mean = shapes.mean(0)
    level = mean[:, 1] - mean[landmarks.LEFT_EYE, 1].mean()
    crowding = np.exp(-cdist(mean, mean, "sqeuclidean") / 0.03).sum(1)
    weights = np.exp(-((level / 0.5) ** 2)) / crowding
    shapes -= np.average(shapes, 1, weights)[:, None]
    radii = np.average(np.linalg.norm(shapes[..., :2], axis=2), 1, weights)
    shapes *= (radii.mean() / radii / Placement.of(mean).size)[:, None, None]
    return torch.tensor(shapes, dtype=torch.float32)


def _people(
    cohorts: Cohorts, coefficients: Tensor, tones: Tensor, visible: Tensor, latent: int
) -> dict[str, Tensor]:
    """Find the main ways in which faces differ from their cohorts, and each cohort's spread."""
    batches = []
    for rows in torch.arange(len(tones)).split(500):
        own = (tones[rows] - cohorts.predict(coefficients, rows)) * visible[rows, :, None]
        batches.append(avg_pool2d(own.mT.unflatten(2, (-1, HALF)), 2) * CHROMA_WEIGHT)
    own = torch.cat(batches)
    # Shadows are the largest differences, and are not the person's.
    broad = np.stack([blur(layer, 4) for layer in own[:, 0].numpy()])
    own[:, 0] -= 0.8 * torch.from_numpy(broad)
    axes = torch.svd_lowrank(own.flatten(1), latent + 16, 3)[2][:, :latent].T
    scores = own.flatten(1) @ axes.T
    basis, spread = axes.unflatten(1, own.shape[1:]), scores.std(0)[:, None, None, None]
    encoder = basis * CHROMA_WEIGHT
    encoder[:, 0] -= 0.8 * torch.from_numpy(np.stack([blur(m, 4) for m in basis[:, 0].numpy()]))
    sizes = cohorts.fit((scores / scores.std(0)).abs()[:, None] * (torch.pi / 2) ** 0.5 - 1)[0]
    return {
        "encoder": encoder / spread,
        "person_basis": basis / CHROMA_WEIGHT * spread,
        "spread_curve": 1 + 0.5 * sizes[:, :, :, 0].clamp(-0.5, 0.5),
    }


def _cropped_off(faces: Sequence[Face], regions: np.ndarray) -> np.ndarray:
    """Map what lies under the chin in tight crops, whose edge would be learned as a crease."""
    shown = np.mean([face.visible for face in faces], 0, np.float32)
    neck, chin = (regions[lines.region_number(name)] for name in ("neck", "chin"))
    is_tight = ramp(np.average(shown, weights=folded(neck)).item(), 0.04, 0.02)
    return is_tight * (neck + chin * ramp(blur(mirrored(shown), 1.5), 0.75, 0.5))


def _roughening(cohorts: Cohorts, faces: Sequence[Face], unwrapper: Unwrapper) -> dict[str, Tensor]:
    """Find where lines come with age, and how fast they deepen in each region."""
    roughness = torch.tensor(np.stack([face.roughness for face in faces])).flatten(1)
    seen = torch.tensor(np.stack([halved(face.visible) for face in faces])).flatten(1)
    curves = cohorts.fit((roughness + 0.003).log()[..., None] + 4, seen**2)[0][..., 0].exp()
    common = curves.mean((0, 1))
    growth = mirrored((common[OLD] / common[YOUNG]).view(-1, HALF // 2)).numpy()
    clear = lines.open_skin(unwrapper.layout)
    lined = ramp(cv2.resize(blur(growth, 0.7), TONE_SIZE), 1.08, 1.5)
    # Lashes make young eyes rough too, which hides the lines that come around them.
    eyes = unwrapper.layout.area(TONE_SIZE, landmarks.LEFT_EYE, landmarks.RIGHT_EYE)
    lined = np.maximum(lined, 0.6 * ramp(blur(eyes, 4), 0.01, 0.06))
    # Few pictures show the top of the forehead, the foot of the neck or a bare upper lip.
    regions = lines.region_maps(unwrapper.layout)
    unseen = sum(regions[lines.region_number(name)] for name in ("forehead", "mouth", "neck"))
    lined = np.maximum(blur(lined, 1), 0.7 * unseen) * clear
    neck = regions[lines.region_number("neck")]
    lined *= (1 - 0.5 * neck) * (1 - _cropped_off(faces, regions))  # necks align poorly
    weights = torch.tensor(np.stack([halved(folded(r * (lined + 0.02))).ravel() for r in regions]))
    rise = (curves - curves[:, :, YOUNG : YOUNG + 1]) @ (weights * seen.mean(0)).T
    depth = (rise / rise[:, :, OLD].mean((0, 1))).clamp(0)
    depth[:, :, :YOUNG] = 0
    return {
        "lined": torch.tensor(lined),
        "regions": torch.tensor(regions),
        "depth_curve": depth.cummax(2).values.clamp(max=2),
    }


@dataclass(frozen=True)
class Looks:
    """Fitted curves of skin tone and face shape against age, each (sexes, races, knots, ...)."""

    plain: Tensor  # tones, as averaged
    tones: Tensor  # with what averaging lost restored
    shapes: Tensor
    coefficients: Tensor  # of the regression of tone


def _flat_maps(faces: Sequence[Face]) -> tuple[Tensor, Tensor]:
    tones = torch.from_numpy(np.stack([face.tone for face in faces])).flatten(1, 2)
    return tones, torch.from_numpy(np.stack([face.visible for face in faces])).flatten(1)


def fit_looks(
    cohorts: Cohorts, faces: Sequence[Face], regions: Tensor, lined: Tensor, design: CaaeDesign
) -> Looks:
    (tones, visible), gains = _flat_maps(faces), Gains(**design.gains)
    curves, coefficients = cohorts.fit(tones, visible)
    # Where few faces show skin, such as under the brows, the curves are noise: borrow from around.
    seen = ramp(visible.mean(0, dtype=torch.float32).view(-1, HALF).numpy(), 0.05, 0.5)
    plain = _filled(curves.mT.unflatten(-1, (-1, HALF)), seen)
    kept = torch.from_numpy(1 - folded(_cropped_off(faces, regions.numpy())))
    plain = plain[:, :, YOUNG, None] + (plain - plain[:, :, YOUNG, None]) * kept
    shapes = restored_shapes(cohorts.fit(_shapes(faces))[0], gains)
    return Looks(plain, restored_tones(plain, regions, lined.numpy(), gains), shapes, coefficients)


def factored_looks(
    tones: Tensor, shapes: Tensor, tone_rank: int, shape_rank: int
) -> dict[str, Tensor]:
    tone_curve, tone_basis = _factored(tones * CHROMA_WEIGHT, tone_rank)
    shape_curve, shape_basis = _factored(shapes, shape_rank)
    return {
        "tone_curve": tone_curve,
        "tone_basis": tone_basis / CHROMA_WEIGHT,
        "shape_curve": shape_curve,
        "shape_basis": shape_basis,
    }


def check_ages(ages: np.ndarray, design: CaaeDesign) -> None:
    old = int((ages >= lines.YOUNGEST_DONOR).sum())
    if min(old, len(ages) - old) < (least := max(design.atoms, design.latent)):
        raise AgetoolError(
            f"Too few faces: {len(ages)} are usable, and {old} of them are {lines.YOUNGEST_DONOR} "
            f"or over. Training from nothing needs {least} of that age and {least} younger, near "
            "frontal and without glasses. Add photos, or fine-tune with --init."
        )


def fit_caae(faces: Sequence[Face], unwrapper: Unwrapper, design: CaaeDesign) -> TrainableCaae:
    old = dict.fromkeys(face.pack for face in faces if face.age >= lines.YOUNGEST_DONOR)
    donors = {pack: design.donors[pack.name] for pack in old if pack.name in design.donors}
    donors = donors or dict.fromkeys(old, 1.0)
    usable = [f.age for f in faces if f.pack in donors or f.age < lines.YOUNGEST_DONOR]
    check_ages(np.array(usable), design)
    # The gain that restores folds raises the noise of a small set's averages too.
    caution = min(max((len(faces) / PLENTY) ** 0.35, 0.5), 1)
    design = replace(design, gains=design.gains | {"folds": caution * design.gains["folds"]})
    cohorts = Cohorts(faces, design.by_race)
    roughening = _roughening(cohorts, faces, unwrapper)
    looks = fit_looks(cohorts, faces, roughening["regions"], roughening["lined"], design)
    tensors = {
        "knots": KNOTS,
        "layout_points": torch.from_numpy(unwrapper.layout.points),
        "layout_triangles": torch.from_numpy(unwrapper.layout.triangles),
        **factored_looks(looks.tones, looks.shapes, design.tones, design.shapes),
        **_people(cohorts, looks.coefficients, *_flat_maps(faces), design.latent),
        **roughening,
    }
    unlined = TrainableCaae(
        tensors | dict.fromkeys(("grain", "atoms", "atom_keys"), torch.zeros(0))
    )
    return TrainableCaae(
        tensors | atoms_from(unlined, looks.plain, faces, donors, unwrapper, design)
    )


def _filled(curves: Tensor, seen: np.ndarray) -> Tensor:
    around = blur(seen, 3) + 0.05
    maps = [
        seen * m + (1 - seen) * blur(seen * m, 3) / around for m in curves.flatten(0, 3).numpy()
    ]
    return torch.from_numpy(np.stack(maps)).view(curves.shape)


@torch.no_grad()
def atoms_from(
    caae: TrainableCaae,
    tone_curves: Tensor,
    faces: Sequence[Face],
    donors: Mapping[Pack, float],
    unwrapper: Unwrapper,
    design: CaaeDesign,
) -> dict[str, Tensor]:
    def cohort_luma(face: Face) -> np.ndarray:
        return mirrored(caae.read(tone_curves[:, :, :, 0], condition_of([face])))[0].numpy()

    focus = (caae.regions * (caae.lined + 0.02)).numpy()
    atoms = lines.collect_atoms(faces, donors, design.atoms, focus, unwrapper, cohort_luma)
    keys = []
    for chosen in atoms.donors:  # a person takes the lines of the donors who are most like them
        condition = condition_of(chosen)
        z = caae.encode(*maps_of(chosen), condition)
        keys.append(
            torch.cat([2.5 * normalize(z - z.mean(0)), 2 * condition.sex, condition.race], 1)
        )
    maps = torch.from_numpy(atoms.maps) * design.line_contrast / Caae.ATOM_UNIT
    return {
        "atoms": maps.round().clamp(-127, 127).to(torch.int8),
        "atom_keys": torch.stack(keys).permute(2, 0, 1),
        "grain": torch.from_numpy(atoms.grain),
    }


def maps_of(faces: Sequence[Face]) -> tuple[Tensor, Tensor]:
    """Return the tone and the visible skin, as the CAAE's encoder takes them."""
    tone = torch.from_numpy(np.stack([face.tone for face in faces])).permute(0, 3, 1, 2)
    visible = torch.from_numpy(np.stack([face.visible for face in faces]))[:, None]
    return mirrored(tone.float()), mirrored(visible.float())
