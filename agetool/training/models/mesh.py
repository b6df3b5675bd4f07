"""Training the mesh network on MediaPipe's meshes, through occluders, blur and loose crops."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from agetool.faces import landmarks
from agetool.faces.landmarks import Placement
from agetool.imaging.geometry import transform, warp
from agetool.networks.mesh import MeshNetwork
from agetool.networks.specs import MESH, POINTS
from agetool.training.data.augment import BORDERS, degraded, framed, jittered, mirror_order
from agetool.training.data.dataset import TrainingData
from agetool.training.data.occluders import Backgrounds, occlude
from agetool.training.data.packs import Pack, Sampler
from agetool.training.engine.export import export_onnx
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import Task, stacked

SIZE = (MESH.pixels, MESH.pixels)
EYE_CORNERS = landmarks.LEFT_EYE[0], landmarks.RIGHT_EYE[0]
DOUBLE_WEIGHT_TURN = 35  # degrees at which a face is drawn twice as often as a frontal one
PCA_MESHES = 6000  # from which the network's basis of shapes is found
TRACKED_JITTER, DETECTED_JITTER = 0.03, 0.09  # of a crop's placement, in face sizes
TRACKED_CHANCE, NO_FACE_CHANCE, OCCLUDER_CHANCE = 0.65, 0.12, 0.22
FEATURE_WEIGHT = 3  # in the loss, of a point on the eyes or mouth; any other has 1
DEPTH_WEIGHT = 0.3  # of a squared error in z; x and y have 1
SMOOTHING = 0.05  # square pixels, added under the root so that its slope is finite at 0
FACE_WEIGHT = 2  # of the loss on whether there is a face


class MeshTask(Task):
    """Trains the mesh network to place 468 points in a crop, and to say if it holds a face."""

    MODEL, TABLES = "mesh", {"network": MeshNetwork}
    mixes_precision = False

    def __init__(self, recipe: Recipe, data: TrainingData) -> None:
        self.packs = data.packs
        # Turned heads are rare in portraits and common in films.
        weights = {
            p: np.nan_to_num(1 + (landmarks.turn_of(p.meshes) / DOUBLE_WEIGHT_TURN) ** 2)
            for p in self.packs
        }
        self.sampler = Sampler(self.packs, weights)
        backgrounds = data.backgrounds
        self.backgrounds, self.held_out_backgrounds = (
            Backgrounds.of(backgrounds),
            Backgrounds.of(backgrounds, True),
        )
        self.mirrored_points = mirror_order(
            np.concatenate([p.meshes[p.has_mesh][:999] for p in self.packs])
        )
        self.network: MeshNetwork = MeshNetwork(**recipe.network)
        self._fit_shapes(np.random.default_rng(recipe.seed))
        self.point_weights = torch.ones(POINTS)
        self.point_weights[landmarks.LEFT_EYE + landmarks.RIGHT_EYE + landmarks.MOUTH] = (
            FEATURE_WEIGHT
        )

    def _fit_shapes(self, rng: np.random.Generator) -> None:
        """Set the network's mean mesh and basis of shapes, by principal component analysis."""
        meshes = [self._framed(*self.sampler.draw(rng), rng)[1].ravel() for _ in range(PCA_MESHES)]
        centred = torch.from_numpy(np.stack(meshes) - np.mean(meshes, 0))
        variances, shapes = torch.linalg.eigh(centred.T @ centred / len(centred))
        count = len(self.network.shapes)
        self.network.mean[:] = torch.from_numpy(np.mean(meshes, 0))
        self.network.shapes[:] = (shapes * variances.clamp(0).sqrt()).T[-count:]

    def _framed(self, pack: Pack, index: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return a crop-to-image matrix, as tracking or detection gives, and the crop's mesh."""
        mesh = pack.meshes[index]
        crop_to_image = framed(
            mesh, MESH, rng, TRACKED_JITTER if rng.random() < TRACKED_CHANCE else DETECTED_JITTER
        )
        mesh = mesh[self.mirrored_points] if np.linalg.det(crop_to_image) < 0 else mesh
        return crop_to_image, transform(np.linalg.inv(crop_to_image), mesh)

    def _no_face(self, pack: Pack, index: int, rng: np.random.Generator) -> np.ndarray:
        if rng.random() < 0.55:
            return self.backgrounds.view(rng, MESH.pixels)
        place = Placement.of(pack.meshes[index])
        x, y = (away := rng.normal(size=2)) / np.hypot(*away) * rng.uniform(0.6, 1.3) * place.size
        beside = replace(place, x=place.x + x, y=place.y + y, size=place.size * rng.uniform(0.4, 1))
        return warp(pack.image(index), jittered(beside, rng, 0.05).crop_to_frame(MESH), SIZE)

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        pack, index = self.sampler.draw(rng)
        crop_to_image, mesh = self._framed(pack, index, rng)
        if is_face := rng.random() > NO_FACE_CHANCE:
            crop = warp(pack.image(index), crop_to_image, SIZE, rng.choice(BORDERS))
        else:
            crop = self._no_face(pack, index, rng)
        if rng.random() < OCCLUDER_CHANCE:
            crop, _ = occlude(crop, mesh, self.backgrounds, rng)
        return degraded(crop, rng), mesh, np.array(is_face, np.float32)

    def losses(self, crops: Tensor, meshes: Tensor, is_face: Tensor) -> dict[str, Tensor]:
        predicted, logits = self.network(crops)
        squared = (predicted - meshes).square() @ meshes.new_tensor([1, 1, DEPTH_WEIGHT])
        errors = ((squared + SMOOTHING).sqrt() * self.point_weights.to(meshes.device)).mean(1)
        return {
            "mesh": (errors * is_face).mean(),
            "face": FACE_WEIGHT * binary_cross_entropy_with_logits(logits, is_face),
        }

    @torch.no_grad()
    def evaluate(self) -> dict[str, float]:
        rng, figures, accepted = np.random.default_rng(0), {}, []
        for pack in self.packs:
            samples: list[tuple[np.ndarray, ...]] = []
            for index in np.flatnonzero(pack.held_out & pack.has_mesh)[:500].tolist():
                crop_to_image, mesh = self._framed(pack, index, rng)
                samples.append((warp(pack.image(index), crop_to_image, SIZE), mesh))
            if samples:
                crops, meshes = stacked(samples)
                predicted, logits = self.network(crops)
                span = (meshes[:, EYE_CORNERS[0]] - meshes[:, EYE_CORNERS[1]]).norm(dim=1)
                errors = (predicted - meshes)[..., :2].norm(dim=2).mean(1) / span
                figures[f"{pack.name}: median error, % of eye span"] = 100 * errors.median().item()
                accepted.append(logits > 0)
        if not (accepted and self.held_out_backgrounds):
            return figures
        views = stacked([(self.held_out_backgrounds.view(rng, MESH.pixels),) for _ in range(500)])
        figures["faces accepted, %"] = 100 * torch.cat(accepted).float().mean().item()
        figures["scenery accepted, %"] = 100 * (self.network(*views)[1] > 0).float().mean().item()
        return figures

    def export(self, path: Path, facts: dict[str, str]) -> None:
        example = torch.zeros(1, *SIZE, 3, dtype=torch.uint8)
        export_onnx(self.network, example, ["mesh", "face"], path, facts)
