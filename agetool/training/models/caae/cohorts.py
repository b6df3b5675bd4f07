"""The mean change of skin and shape with age, for each sex and race, by ridge regression."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from agetool.ageing.skin import tone_of
from agetool.faces import landmarks
from agetool.faces.landmarks import Placement
from agetool.imaging.filters import resize
from agetool.imaging.geometry import blur, ramp
from agetool.networks.caae import COHORT_SIZE, Caae, interpolation_weights, local_mean
from agetool.networks.specs import AGE_KNOTS, RACES, SEXES, TONE_SIZE
from agetool.training.data.augment import mirror_order
from agetool.training.models.caae.faces import Face

KNOTS, YOUNG = torch.tensor(AGE_KNOTS, dtype=torch.float32), AGE_KNOTS.index(25)
GROUP_KNOTS = torch.tensor([1.0, 20, 45, 100])  # a group has too few faces for more
# Each difference from the common curve is shrunk as if by this many faces that show none.
SEX_SHRINKAGE, RACE_SHRINKAGE = 60.0, 120.0
COVERAGE_RAMP = 0.02, 0.1  # the share of faces that show a place, for no edit there and a full one
RESTORED = 1.35  # a fitted mesh leans toward the mean face, and so understates a change of shape
BROAD_SIGMA, BROAD_SHARE = 3.5, 0.15  # in pixels of COHORT_SIZE; and the share that is kept
MAX_LIGHTENING = 0.07  # log luma. More, as of a brow, would also show on the skin beside it
SKULL_SHARE = 0.3  # of an adult's broad change of shape, most of which is who was photographed


def _terms(age: Tensor, race: Tensor, sex: Tensor, by_race: bool) -> tuple[Tensor, Tensor]:
    """Return the regression's terms, and the shrinkage of each."""
    ages, broad = (interpolation_weights(age, knots) for knots in (KNOTS, GROUP_KNOTS))
    sex, race = sex[:, :1] - 0.5, race - 1 / len(RACES)
    blocks = [
        (ages, 0.5),
        (torch.ones_like(sex), 1e-3),  # so that the rest shrink toward the mean face
        (sex, 0.5),
        (race, 0.5),
        (race * sex, 5.0),
        (ages * sex, SEX_SHRINKAGE / 4),
        ((broad[:, None] * race[..., None]).flatten(1) * by_race, RACE_SHRINKAGE),
    ]
    shrinkage = [torch.full((block.shape[1],), amount) for block, amount in blocks]
    return torch.cat([block for block, _ in blocks], 1), torch.cat(shrinkage)


def _nuisances(faces: Sequence[Face]) -> Tensor:
    """Pose, expression and source, or old age would learn to smile and to look down."""
    meshes = np.stack([face.mesh for face in faces])
    back, names = landmarks.head_axes(meshes)[:, 2], np.array([face.source for face in faces])
    sources = (names == name for name in np.unique(names))
    table = np.column_stack([back[:, 1], back[:, 1] ** 2, back[:, 0] ** 2, *sources])
    table = (table - table.mean(0)) / (table.std(0) + 1e-6)
    # A smile folds young cheeks too, and so hides much of age. The curves are for a face at rest.
    smile = np.array([[face.smile] for face in faces])
    ages = interpolation_weights(torch.tensor([face.age for face in faces]), GROUP_KNOTS).numpy()
    # The small scale shrinks that term, which would take all the credit where everyone smiles.
    columns = table, 2 * smile, smile**2, 0.25 * smile * ages
    return torch.tensor(np.hstack(columns), dtype=torch.float32)


class Cohorts:
    """A ridge regression on age, sex and race, with pose, smile and source as nuisance terms."""

    def __init__(self, faces: Sequence[Face], by_race: bool) -> None:
        columns = zip(*((face.age, face.race, face.sex) for face in faces), strict=True)
        age, race, sex = (torch.tensor(np.array(c), dtype=torch.float32) for c in columns)
        terms, shrinkage = _terms(age, race, sex, by_race)
        self._design = torch.cat([terms, _nuisances(faces)], 1)
        ridge = torch.nn.functional.pad(
            shrinkage, (0, self._design.shape[1] - len(shrinkage)), value=1.0
        )
        self._ridge = torch.diag(ridge)
        # The oldest knot has almost no faces, and each knot is noisy: keep the curve from kinking.
        slopes = torch.eye(len(ridge))[: len(KNOTS)].diff(dim=0) / KNOTS.diff()[:, None]
        bends = slopes.diff(dim=0) * KNOTS[1:-1, None]
        self._ridge += 4 * bends.T @ bends
        sex, race, age = torch.tensor([*product(range(len(SEXES)), range(len(RACES)), KNOTS)]).T
        race, sex = torch.eye(len(RACES))[race.long()], torch.eye(len(SEXES))[sex.long()]
        self._grid = _terms(age, race, sex, by_race)[0]

    def fit(self, values: Tensor, weights: Tensor | None = None) -> Tensor:
        """Fit (faces, places, channels) values, with a (faces, places) weight for each.

        Return the (sexes, races, knots, places, channels) curves.
        """
        terms, (_, places, channels) = self._design.shape[1], values.shape
        normal = torch.zeros(1 if weights is None else places, terms * terms)
        moments = torch.zeros(terms, places * channels)
        for start in range(0, len(values), 1000):
            rows = slice(start, start + 1000)
            design = self._design[rows]
            weight = torch.ones(len(design), 1) if weights is None else weights[rows].float()
            normal += weight.T @ (design[:, None] * design[..., None]).flatten(1)
            moments += design.T @ (values[rows].float() * weight[..., None]).flatten(1)
        system = normal.view(-1, terms, terms).double() + self._ridge
        solved = torch.linalg.solve(
            system, moments.view(terms, places, channels).transpose(0, 1).double()
        )
        coefficients = solved.transpose(0, 1).float()
        curves = torch.tensordot(self._grid, coefficients[: self._grid.shape[1]], 1)
        return curves.view(len(SEXES), len(RACES), len(KNOTS), places, channels)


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


def _shape_curves(cohorts: Cohorts, faces: Sequence[Face]) -> Tensor:
    """Return the change from youth. An adult's is mostly local, as of lips, lids and jowls."""
    curves = cohorts.fit(_shapes(faces))
    young = curves[:, :, YOUNG : YOUNG + 1]
    growing, ageing = (curves - young).tensor_split([YOUNG], 2)
    points = young.mean((0, 1, 2))
    nearness = (torch.cdist(points, points).square() / -0.02).softmax(1)
    return RESTORED * torch.cat([growing, ageing - (1 - SKULL_SHARE) * nearness @ ageing], 2)


def _folded_skin(face: Face) -> np.ndarray:
    """Return half of the layout, averaged with its mirror image: detail, and where it shows."""
    tone = torch.from_numpy(tone_of(resize(face.rgb, TONE_SIZE, True))).permute(2, 0, 1)[None]
    visible = torch.from_numpy(face.visible)[None, None]
    both = torch.cat([(tone - local_mean(tone, visible)) * visible, visible], 1)
    maps = resize(both[0].permute(1, 2, 0).numpy(), COHORT_SIZE, True)
    maps = (maps + maps[:, ::-1])[:, : COHORT_SIZE[0] // 2] / 2
    maps[..., :3] /= maps[..., 3:] + 1e-3
    return maps.astype(np.float16)


def _mirrored(half: Tensor) -> Tensor:
    return torch.cat([half, half.flip(-1)], -1)


def _folds(tones: Tensor) -> Tensor:
    """Keep the folds of a change in luma. Its broad part is mostly how the old are photographed."""
    lumas = tones[..., 0, :, :].flatten(0, 2).numpy()
    lumas = np.where(lumas > 0, MAX_LIGHTENING * np.tanh(lumas / MAX_LIGHTENING), lumas)
    # Paler brows are left out of the broad part, or they would get a dark ring.
    broad = [blur(np.minimum(luma, MAX_LIGHTENING / 6), BROAD_SIGMA) for luma in lumas]
    lumas -= (1 - BROAD_SHARE) * np.stack(broad)
    tones[..., 0, :, :] = torch.from_numpy(lumas).unflatten(0, tones.shape[:3])
    return tones


def _store(curves: Tensor, curve: Tensor, basis: Tensor) -> None:
    """Factor (sexes, races, knots, ...) curves into a network's curve and basis."""
    left, sizes, right = torch.linalg.svd(curves.flatten(0, 2).flatten(1), full_matrices=False)
    curve.copy_((left * sizes)[:, : len(basis)].view(curve.shape))
    basis.copy_(right[: len(basis)].view(basis.shape))


def fit_cohorts(caae: Caae, faces: Sequence[Face]) -> None:
    """Fill in the network's tensors that are fitted, not trained."""
    cohorts = Cohorts(faces, caae.by_race)
    skins = torch.from_numpy(np.stack([_folded_skin(face) for face in faces]))
    tones = cohorts.fit(skins[..., :3].flatten(1, 2), skins[..., 3].flatten(1))
    tones = _mirrored(tones.mT.unflatten(-1, skins.shape[1:3]))
    _store(_folds(tones - tones[:, :, YOUNG : YOUNG + 1]), caae.tone_curve, caae.tone_basis)
    _store(_shape_curves(cohorts, faces), caae.shape_curve, caae.shape_basis)
    shown = resize(_mirrored(skins[..., 3].mean(0, dtype=torch.float32)).numpy(), TONE_SIZE)
    caae.coverage.copy_(torch.from_numpy(ramp(blur(shown, 2), *COVERAGE_RAMP)))
