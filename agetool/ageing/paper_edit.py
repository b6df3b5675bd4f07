"""The edit of the paper's network: the ratio of the faces that it makes at two ages."""

from collections.abc import Sequence

import numpy as np
import torch

from agetool.ageing.edit import Edit, Subject
from agetool.ageing.layout import Layout, sample
from agetool.ageing.plan import Plan
from agetool.ageing.skin import mean_centred, tone_of
from agetool.faces.landmarks import Placement
from agetool.imaging.geometry import blur, ramp, transform, warp
from agetool.networks.blocks import from_bytes
from agetool.networks.paper_caae import PaperCaae, soft_groups
from agetool.networks.specs import DETAIL_SIZE, POINTS, PORTRAIT, TONE_SIZE

PORTRAIT_SIZE = (PORTRAIT.pixels, PORTRAIT.pixels)
TONE_LIMITS = np.array([0.25, 0.02, 0.02], np.float32)  # the largest change in each channel of tone
EDGE_FADE = 12  # pixels over which the edit fades at the portrait's edge


class PaperEditor:
    """Makes edits with the paper's CAAE. They change tone, but not lines or shape."""

    def __init__(self, caae: PaperCaae, device: str) -> None:
        self.layout = Layout(caae.layout_points.cpu().numpy(), caae.layout_triangles.cpu().numpy())
        self._caae, self._device = caae.to(device), device

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray], sizes: dict, device: str) -> PaperEditor:
        """Build it from a file's tensors and the `PaperCaae.sizes` that were stored with them."""
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        if sizes["width"] != len(tensors["encoder.0.0.weight"]):  # before memory is spent on it
            raise ValueError("the sizes are not the tensors'")
        caae = PaperCaae(tensors["layout_points"], tensors["layout_triangles"], **sizes)
        caae.load_state_dict(tensors)
        return cls(caae.eval(), device)

    @torch.inference_mode()
    def faces(self, crops: np.ndarray, ages: Sequence[float], races: np.ndarray) -> np.ndarray:
        """Regenerate (batch, 224, 224, 3) uint8 RGB portraits at `ages`, as floats in 0..255."""
        age, race = (
            torch.tensor(values, dtype=torch.float32, device=self._device)
            for values in (ages, races)
        )
        z = self._caae.encoder(from_bytes(torch.from_numpy(crops).to(self._device)))
        made = self._caae.generate(z, self._caae.labels(soft_groups(age), race))
        return (127.5 * (made.float() + 1)).permute(0, 2, 3, 1).contiguous().cpu().numpy()

    def edits(self, subjects: Sequence[Subject], plans: Sequence[Plan]) -> list[Edit]:
        to_heads = [Placement.of(s.view.mesh).crop_to_frame(PORTRAIT) for s in subjects]
        pairs = zip(subjects, to_heads, strict=True)
        crops = np.stack(
            [warp(subject.view.head, to_head, PORTRAIT_SIZE) for subject, to_head in pairs]
        )
        races = np.stack([plan.race for plan in plans])
        before = self.faces(crops, [plan.source_age for plan in plans], races)
        after = self.faces(crops, [plan.target_age for plan in plans], races)
        rows = zip(subjects, to_heads, before, after, plans, strict=True)
        return [self._unwrapped(*row) for row in rows]

    def _unwrapped(
        self,
        subject: Subject,
        to_head: np.ndarray,
        before: np.ndarray,
        after: np.ndarray,
        plan: Plan,
    ) -> Edit:
        places = self.layout.locate(transform(np.linalg.inv(to_head), subject.view.mesh), TONE_SIZE)
        inside = ramp(np.minimum(places, PORTRAIT.pixels - places).min(2), 0, EDGE_FADE)
        tone = tone_of(sample(after, places)) - tone_of(sample(before, places))
        # Ageing is symmetric and bounded, and a briefly trained network's artefacts are neither.
        tone = TONE_LIMITS * np.tanh((tone + tone[:, ::-1]) / 2 / TONE_LIMITS)
        # Without its mean, so that a bias in the network cannot change anyone's skin colour.
        tone = mean_centred(tone, subject.skin.visible, self.layout)
        tone *= (inside * blur(subject.skin.visible.astype(np.float32), 3))[..., None]
        return Edit.of(
            plan,
            tone.astype(np.float32),
            np.zeros(DETAIL_SIZE[::-1], np.float32),
            np.zeros(TONE_SIZE[::-1], np.float32),
            np.zeros((POINTS, 3), np.float32),
        )
