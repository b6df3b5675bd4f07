"""Large networks on DINOv2's features, from which the small shipped ones learn.

Each takes and returns what its student does. Training one is an ordinary run whose recipe names a
`backbone`; a student's recipe then names that run's checkpoint as its `teacher`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from agetool.errors import AgetoolError
from agetool.install.pretrained import pretrained_file
from agetool.networks.blocks import Trunk, convolution, from_bytes
from agetool.networks.estimator import EstimateHead
from agetool.networks.specs import Part
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import Task
from agetool.training.models.dino import WIDTH, Dino, as_map

BACKBONE_RATE = 0.1  # its last layer's share of the learning rate; more erases the pretraining
LAYER_DECAY = 0.8  # each earlier layer's share of the next one's rate


@dataclass(frozen=True)
class TeacherOptions:
    """A recipe's `[options]`. Both name files in the folder of packs."""

    backbone: str = ""  # DINOv2's weights: train a teacher on them, in place of the small network
    teacher: str = ""  # a teacher's checkpoint: learn from its answers


class Teacher(nn.Module):
    """A DINOv2 backbone, to which a subclass adds a head."""

    def __init__(self, grid: int) -> None:
        super().__init__()
        self.backbone = Dino((grid, grid))

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        """Return AdamW, with a learning rate that decays layer by layer down the backbone."""
        pretrained = set(self.backbone.parameters())
        groups = [{"params": [p for p in self.parameters() if p not in pretrained], "lr": rate}]
        for depth, layer in enumerate(reversed(self.backbone.layer)):
            own_rate = rate * BACKBONE_RATE * LAYER_DECAY**depth
            groups.append({"params": list(layer.parameters()), "lr": own_rate})
        return [torch.optim.AdamW(groups, weight_decay=0.05)]

    def freeze_from(self, checkpoint: Path) -> None:
        """Load a training run's checkpoint, and stop learning."""
        try:
            state = torch.load(checkpoint, map_location="cpu", weights_only=True)
            self.load_state_dict(state["network"])
        except Exception as error:  # torch documents no narrower type for a damaged file
            raise AgetoolError(
                f"{checkpoint} is missing or is not the checkpoint of this model's teacher. "
                "Train the teacher first, with its output in that folder."
            ) from error
        self.eval().requires_grad_(False)


class DistillationTask(Task):
    """A task that trains its small network, from labels or a teacher, or trains the teacher."""

    teacher: Teacher | None = None

    def build(
        self,
        recipe: Recipe,
        folder: Path,
        student: Callable[..., nn.Module],
        teacher: Callable[[], Teacher],
    ) -> None:
        """Set `network`, and `teacher` if the recipe names one."""
        options = TeacherOptions(**recipe.options)
        if options.backbone:
            self.network = teacher()
            self.network.backbone.load_pretrained(pretrained_file(folder, options.backbone))
        else:
            self.network = student(**recipe.network)
        if options.teacher:
            self.teacher = teacher()
            self.teacher.freeze_from(folder / options.teacher)

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        if isinstance(self.network, Teacher):
            return self.network.optimisers(rate)
        return super().optimisers(rate)


class EstimatorTeacher(Teacher):
    """Estimates age, sex and race from the class token and the mean of the patch tokens."""

    def __init__(self) -> None:
        super().__init__(grid=12)
        self.head = EstimateHead(2 * WIDTH)

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        tokens = self.backbone(from_bytes(crops) / 2 + 0.5)[-1]
        return self.head(torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))


class ParserTeacher(Teacher):
    """Segments a head from DINOv2's patches, with a shallow convolutional path for sharp edges."""

    def __init__(self) -> None:
        super().__init__(grid=24)
        self.edges = Trunk([32, 64], [1, 1])
        self.narrow = nn.Sequential(convolution(4 * WIDTH, 192, kernel=1), convolution(192, 128))
        self.merge = nn.ModuleList([convolution(128 + 64, 96), convolution(96 + 32, 48)])
        self.head = nn.Conv2d(48, len(Part), 1)

    def forward(self, crops: Tensor) -> Tensor:
        patches = torch.cat(self.backbone(from_bytes(crops) / 2 + 0.5), 2)[:, 1:]
        features = self.narrow(as_map(patches, self.backbone.grid))
        for merge, skip in zip(self.merge, reversed(self.edges(from_bytes(crops))), strict=True):
            features = interpolate(features, skip.shape[2:], mode="bilinear")
            features = merge(torch.cat([features, skip], 1))
        return self.head(features).permute(0, 2, 3, 1).softmax(-1)
