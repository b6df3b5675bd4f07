"""Fine-tuning a CAAE: new faces change its curves only between ages that they can speak for."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from agetool.imaging.geometry import ramp
from agetool.networks.specs import SEXES
from agetool.training.models.caae import lines
from agetool.training.models.caae.cohorts import Cohorts, condition_of
from agetool.training.models.caae.fit import CaaeDesign, atoms_from, factored_looks, fit_looks
from agetool.training.models.caae.trainable import TrainableCaae
from agetool.training.models.caae.unwrap import Face, Unwrapper

# The evidence that counts for as much as the weights already hold. A pair of faces, one on each
# side of a span of ages, gives 0.5. One person's faces differ in little but age.
DOUBT, DOUBT_OF_ONE = 40.0, 4.0
ONE_AGE = 5, 10  # years; a smaller spread is only the estimator's noise
OTHER_GROUPS = 0.3  # how far faces speak for another sex, or another race
FACES_AN_ATOM = 6
FAVOUR = 3.0  # added to the score of one person's own lines
PLAIN_GAINS = {"growth": 1, "shading": 1, "folds": 1.5, "sag": 1}  # one face's mean is not blurred


def is_one_person(faces: Sequence[Face]) -> bool:
    people = {face.pack.people[face.index] for face in faces}
    return len(people) == 1 and "" not in people


def trust_in(faces: Sequence[Face], knots: Tensor) -> Tensor:
    """Return (sexes, races, knots - 1) in 0..1: how far these faces decide each span's change."""
    condition = condition_of(faces)
    passed = ((condition.age[:, None] - knots[:-1]) / knots.diff()).clamp(0, 1)
    sex, race = (OTHER_GROUPS + (1 - OTHER_GROUPS) * s for s in (condition.sex, condition.race))
    shares = torch.einsum("bs,br->sr", sex, race)[..., None]
    evidence = (
        shares * passed.var(0, correction=0) * float(ramp(condition.age.std().item(), *ONE_AGE))
    )
    return evidence / (evidence + (DOUBT_OF_ONE if is_one_person(faces) else DOUBT))


def _blended(old: Tensor, new: Tensor, trust: Tensor) -> Tensor:
    """Mix the changes from knot to knot, and not the looks, so that one age bends no other."""
    moves = torch.einsum("srk,srk...->srk...", trust, (new - old).diff(dim=2))
    return old + torch.cat([torch.zeros_like(old[:, :, :1]), moves.cumsum(2)], 2)


@torch.no_grad()
def adapted(
    caae: TrainableCaae, faces: Sequence[Face], unwrapper: Unwrapper, design: CaaeDesign
) -> tuple[TrainableCaae, list[str]]:
    """Return the fine-tuned CAAE, and notes on what changed."""
    trust, is_one = trust_in(faces, caae.knots), is_one_person(faces)
    design = replace(design, gains=PLAIN_GAINS) if is_one else design
    tensors, cohorts = caae.state_dict(), Cohorts(faces, design.by_race)
    looks = fit_looks(cohorts, faces, caae.regions, caae.lined, design)
    tones = _blended(torch.tensordot(caae.tone_curve, caae.tone_basis, 1), looks.tones, trust)
    shapes = _blended(torch.tensordot(caae.shape_curve, caae.shape_basis, 1), looks.shapes, trust)
    tensors |= factored_looks(tones, shapes, len(caae.tone_basis), len(caae.shape_basis))
    spans = zip(caae.knots[:-1], caae.knots[1:], trust.amax((0, 1)), strict=True)
    changed = [f"{low:g} to {high:g}: {share:.0%}" for low, high, share in spans if share >= 0.05]
    notes = [
        f"Fine-tuned. The new faces' share in the change between ages: {', '.join(changed)}."
        if changed
        else "Fine-tuned on faces of about one age, which show no change: ageing is as it was."
    ]
    old = sum(face.age >= lines.YOUNGEST_DONOR for face in faces)
    if count := min(old // FACES_AN_ATOM, len(caae.atoms) // (6 if is_one else 2)):
        packs = {face.pack: 1.0 for face in faces}
        new = atoms_from(
            TrainableCaae(tensors),
            looks.plain,
            faces,
            packs,
            unwrapper,
            replace(design, atoms=count),
        )
        keys = new["atom_keys"]
        keys[len(caae.encoder) :][: len(SEXES)] += FAVOUR * is_one
        tensors["atoms"] = torch.cat([new["atoms"], caae.atoms[:-count]])
        tensors["atom_keys"] = torch.cat([keys, caae.atom_keys[..., :-count]], 2)
        notes.append(f"{count} of the {len(caae.atoms)} maps of lines now come from the new faces.")
    return TrainableCaae(tensors), notes
