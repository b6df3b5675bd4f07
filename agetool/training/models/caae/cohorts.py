"""Regressing anything measured on faces on their age, sex and race."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor

from agetool.faces import landmarks
from agetool.networks.caae import Condition, interpolation_weights
from agetool.networks.specs import RACES, SEXES
from agetool.training.models.caae.unwrap import Face, smile_of

KNOTS = torch.tensor([1.0, 4, 8, 13, 18, 25, 35, 47, 60, 74, 100])
YOUNG, OLD = KNOTS.tolist().index(25), KNOTS.tolist().index(74)
GROUP_KNOTS = torch.tensor([1.0, 20, 45, 100])  # a group has too few faces for more
# Each difference from the common curve is shrunk as if by this many faces that show none.
SEX_SHRINKAGE, RACE_SHRINKAGE = 60.0, 120.0


def condition_of(faces: Sequence[Face]) -> Condition:
    columns = zip(*((face.age, face.race, face.sex) for face in faces), strict=True)
    return Condition(*(torch.tensor(np.array(column), dtype=torch.float32) for column in columns))


def _terms(condition: Condition, by_race: bool) -> tuple[Tensor, Tensor]:
    """Return the regression's terms, and the shrinkage of each."""
    ages, broad = (
        interpolation_weights(condition.age, KNOTS),
        interpolation_weights(condition.age, GROUP_KNOTS),
    )
    sex, race = condition.sex[:, :1] - 0.5, condition.race - 1 / len(RACES)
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
    back, names = landmarks.head_axes(meshes)[:, 2], np.array([face.pack.name for face in faces])
    sources = (names == name for name in np.unique(names))
    table = np.column_stack([back[:, 1], back[:, 1] ** 2, back[:, 0] ** 2, *sources])
    table = (table - table.mean(0)) / (table.std(0) + 1e-6)
    # A smile folds young cheeks too, and so hides much of age. The curves are for a face at rest.
    smile, ages = (
        smile_of(meshes)[:, None],
        interpolation_weights(condition_of(faces).age, GROUP_KNOTS).numpy(),
    )
    # The small scale shrinks that term, which would take all the credit where everyone smiles.
    columns = table, 2 * smile, smile**2, 0.25 * smile * ages
    return torch.tensor(np.hstack(columns), dtype=torch.float32)


class Cohorts:
    """A ridge regression on age, sex and race, with pose, smile and source as nuisance terms."""

    def __init__(self, faces: Sequence[Face], by_race: bool) -> None:
        terms, shrinkage = _terms(condition_of(faces), by_race)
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
        grid = Condition(age, torch.eye(len(RACES))[race.long()], torch.eye(len(SEXES))[sex.long()])
        self._grid = _terms(grid, by_race)[0]

    def fit(self, values: Tensor, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Fit (faces, places, channels) values, with a (faces, places) weight for each.

        Return the (sexes, races, knots, places, channels) curves, and the coefficients.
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
        return curves.view(len(SEXES), len(RACES), len(KNOTS), places, channels), coefficients

    def predict(self, coefficients: Tensor, rows: slice | Tensor) -> Tensor:
        return torch.tensordot(self._design[rows], coefficients, 1)
