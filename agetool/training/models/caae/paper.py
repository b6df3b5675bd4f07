"""Training Yan and Yu's race-conditioned CAAE as published, with their three ablations."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, mse_loss, one_hot

from agetool.ageing.paper_edit import PaperEditor
from agetool.install.pretrained import pretrained_file
from agetool.networks.blocks import from_bytes
from agetool.networks.caae_file import write_tensors
from agetool.networks.paper_caae import SMALLEST, PaperCaae
from agetool.networks.specs import AGE_GROUPS, PORTRAIT, RACES
from agetool.training.data.dataset import TrainingData
from agetool.training.data.packs import Sampler
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import Task, stacked
from agetool.training.models.caae import discriminators
from agetool.training.models.caae.faces import labels_of
from agetool.training.models.caae.flatten import layout_for
from agetool.training.models.vgg import narrow, standardised, vgg_scales
from agetool.training.sample_sheets import sample_faces, sheet_of


@dataclass(frozen=True)
class PaperOptions:
    """The `[options]` table. The third ablation is `by_race`, under `[network]`."""

    vgg: str = "vgg16.safetensors"
    discriminator_width: int = 128
    age_loss: bool = True
    multi_scale: bool = True
    alpha: float = 100
    beta: float = 10
    vgg_share: float = 1  # of its channels
    vgg_halvings: int = 0  # of the picture, before the discriminator sees it


class PaperTask(Task):
    """Trains the paper's CAAE, which generates whole pictures of faces."""

    MODEL, TABLES, ACCEPTS_PHOTOS = "caae", {"network": PaperCaae, "options": PaperOptions}, True

    def __init__(self, recipe: Recipe, data: TrainingData) -> None:
        self.options = options = PaperOptions(**recipe.options)
        self.packs, self.estimator = data.packs, data.network("estimator")
        self.facts, self.notes = data.caae_facts(), [data.labelling_note()]
        self.sampler = Sampler(self.packs, {pack: pack.frontal for pack in self.packs})
        layout = layout_for(self.packs, rng := np.random.default_rng(recipe.seed))
        points, triangles = map(torch.from_numpy, (layout.points, layout.triangles))
        self.caae = PaperCaae(points, triangles, **recipe.network)
        self.scales = nn.ModuleList([nn.Identity()])
        if options.multi_scale:
            self.scales = vgg_scales(pretrained_file(data.folder, options.vgg))
        faces = from_bytes(stacked([self.sample(rng) for _ in range(8)])[0])
        if options.multi_scale and options.vgg_share < 1:
            narrow(self.scales, options.vgg_share, standardised(self._shrunk(faces)))
        pathways = [
            (layer.shape[1], max((layer.shape[2] // SMALLEST).bit_length() - 1, 1))
            for layer in self._maps(faces)
        ]
        labels = len(AGE_GROUPS) + self.caae.by_race * len(RACES)
        self.discriminator = discriminators.Discriminator(
            pathways, options.discriminator_width, (SMALLEST, SMALLEST), labels, nn.BatchNorm2d
        )
        self.latent_discriminator = discriminators.latent_discriminator(recipe.network["latent"])
        self.network = nn.ModuleList(
            [self.caae, self.discriminator, self.latent_discriminator, self.scales]
        )

    def _shrunk(self, faces: Tensor) -> Tensor:
        return (avg_pool2d(faces, 2**self.options.vgg_halvings) + 1) / 2

    def _maps(self, faces: Tensor) -> list[Tensor]:
        return discriminators.at_each(self.scales, self._shrunk(faces))

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        learning = [weight for weight in self.network.parameters() if weight.requires_grad]
        return [torch.optim.Adam(learning, rate, betas=(0.5, 0.999))]

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        pack, index = self.sampler.draw(rng)
        age, _, race = labels_of(pack, index, self.estimator)
        prior = rng.uniform(-1, 1, self.caae.sizes["latent"])
        return pack.crop(index, PORTRAIT), *(np.array(v, np.float32) for v in (age, race, prior))

    def losses(self, crops: Tensor, ages: Tensor, race: Tensor, prior: Tensor) -> dict[str, Tensor]:
        """Equations 1 to 6, with each discriminator's own loss beside them."""
        options, faces, groups = self.options, from_bytes(crops), discriminators.age_group(ages)
        labels = self.caae.labels(one_hot(groups, len(AGE_GROUPS)), race)
        z = self.caae.encoder(faces)
        made = self.caae.generate(z, labels)
        return {
            "reconstruction": options.alpha * mse_loss(made, faces),
            **discriminators.picture_losses(
                self.discriminator,
                self._maps(faces),
                self._maps(made),
                labels,
                groups if options.age_loss else None,
            ),
            **discriminators.latent_losses(self.latent_discriminator, z, prior),
            "variation": options.beta * discriminators.total_variation(made),
        }

    def _editor(self) -> PaperEditor:
        return PaperEditor(self.caae, str(self.caae.layout_points.device))

    def sample_sheet(self) -> np.ndarray:
        rows, ages = [], list(AGE_GROUPS.values())
        for pack, index in sample_faces(self.packs):
            crop, (_, _, race) = pack.crop(index, PORTRAIT), labels_of(pack, index, self.estimator)
            crops, races = (np.stack([one] * len(ages)) for one in (crop, race))
            rows.append([crop, *self._editor().faces(crops, ages, races).round().astype(np.uint8)])
        return sheet_of(rows, ["Before", *AGE_GROUPS])

    def evaluate(self) -> dict[str, float]:
        errors = []
        for pack in self.packs:
            for index in np.flatnonzero(pack.held_out & pack.frontal)[:200].tolist():
                crop, (age, _, race) = (
                    pack.crop(index, PORTRAIT),
                    labels_of(pack, index, self.estimator),
                )
                made = self._editor().faces(crop[None], [age], race[None])
                errors.append(np.abs(made - crop).mean())
        return {"reconstruction error, of 255": float(np.mean(errors))} if errors else {}

    def export(self, path: Path, facts: dict[str, str]) -> None:
        arrays = {name: tensor.numpy() for name, tensor in self.caae.state_dict().items()}
        write_tensors(path, arrays, facts | {"paper": json.dumps(self.caae.sizes)})
