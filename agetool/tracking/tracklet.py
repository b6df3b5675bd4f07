"""A face that is being tracked: its running state, and writing it to the store frame by frame."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from agetool.faces.landmarks import Placement, turn_of
from agetool.faces.mesh import MeshFit
from agetool.faces.recognise import Recogniser
from agetool.faces.similarity import Embeddings, MeanEmbedding
from agetool.faces.views import View
from agetool.imaging.picture import Picture
from agetool.networks.specs import POINTS
from agetool.tracking.smoothing import FlowPatch, flow_residual
from agetool.tracking.store import IdentitySample, TrackStore

# Frames between stored views, between identity samples, and between the mesh network's fits.
VIEW_EVERY, SAMPLE_EVERY, FIT_EVERY = 12, 6, 3
NEW_FACE_VIEW_EVERY = 3  # frames between views while the face does not match its tracklet
FULL_QUALITY_SIZE = 120  # pixels; a larger face makes no better view
MIN_SPEED = 0.04  # face sizes a frame; to extrapolate less would only add the mesh's own jitter
MAX_EXTRAPOLATION = 4  # frames
MAX_IDENTITY_WEIGHT = 25  # clear frames; what a face looked like before them fades
RECHECK_FRAMES = 2  # in which the identity is sampled, at the start and after a mismatch
STEADY_FLOW = 0.85  # the share of the usual flow quality below which the flow counts as broken
FLOW_QUALITY_RATE = 0.25  # the newest frame's weight in the usual flow quality
MIN_CONFIDENCE, MIN_FLOW_QUALITY = 0.9, 0.6  # to follow a face by the flow, without a fit
NO_RESIDUAL = np.zeros((POINTS, 2), np.float32)


@dataclass(frozen=True)
class FlowFit(MeshFit):
    """The last frame's mesh, moved along the optical flow instead of being fitted."""

    flow_patch: FlowPatch
    flow_quality: float  # 0..1


@dataclass
class Tracklet:
    """One face, from its first frame to the latest in which it was found."""

    id: int  # in the store
    first: int  # frame
    end: int  # the frame after the last in which it was found
    opens_shot: bool  # whether `first` is its shot's first frame
    mesh: np.ndarray  # (468, 3), the latest, in frame coordinates
    speed: tuple[float, float] = (0, 0)  # pixels a frame
    identity: MeanEmbedding | None = None  # a running mean
    viewed: int | None = None  # the frame of the last view
    fitted: int = 0  # the frame of the mesh network's last fit
    confidence: float = 0  # of that fit
    sampled: int = 0  # the frame of the last identity sample
    rechecks: int = RECHECK_FRAMES  # how many of the next frames need an identity sample
    flow_quality: float = 0  # a running mean, 0..1
    searches: int = 1  # the detector's searches while the face was in view
    hits: int = 1  # and how many of those saw it
    flow_patch: FlowPatch | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.mesh = np.array(self.mesh, np.float32)
        self.place = Placement.of(self.mesh)

    def expected(self, frame: int) -> Placement:
        """Return where the face should be, if it keeps moving for a few frames."""
        place, steps = self.place, min(frame - self.end + 1, MAX_EXTRAPOLATION)
        if np.hypot(*self.speed) < MIN_SPEED * place.size:
            return place
        return replace(place, x=place.x + steps * self.speed[0], y=place.y + steps * self.speed[1])

    def fit_by_flow(self, frame: int, picture: Picture) -> MeshFit | None:
        """Move the mesh along the optical flow, or return None if it needs the mesh network.

        Smoothing makes the mesh follow the flow in any case, so a steady face can skip fits.
        """
        is_fresh = frame == self.end and frame - self.fitted < FIT_EVERY
        if (
            not (self.flow_patch and is_fresh)
            or self.rechecks
            or self.confidence < MIN_CONFIDENCE
            or self.flow_quality < MIN_FLOW_QUALITY
        ):
            return None
        flow_patch = FlowPatch.of(picture, self.mesh, self.flow_patch.crop_to_frame)
        residual, flow_quality = flow_residual(self.flow_patch, flow_patch)
        if flow_quality < max(STEADY_FLOW * self.flow_quality, MIN_FLOW_QUALITY):
            return None
        mesh = self.mesh.copy()
        mesh[:, :2] += residual
        return FlowFit(
            mesh, Placement.of(mesh), self.confidence, replace(flow_patch, mesh=mesh), flow_quality
        )

    def add(
        self, frame: int, picture: Picture, fit: MeshFit, store: TrackStore, recognise: Recogniser
    ) -> None:
        """Store the face in `frame`, and interpolate any frames since it was last found."""
        residual, flow_quality, self.confidence = NO_RESIDUAL, 0.0, fit.confidence
        if isinstance(fit, FlowFit):
            flow_patch, flow_quality = fit.flow_patch, fit.flow_quality
        else:
            flow_patch, self.fitted = FlowPatch.of(picture, fit.mesh), frame
            if self.flow_patch and frame == self.end:
                residual, flow_quality = flow_residual(self.flow_patch, flow_patch)
        for missed in range(self.end, frame):
            mesh = self.mesh + (fit.mesh - self.mesh) * (missed - self.end + 1) / (
                frame - self.end + 1
            )
            store.add_step(self.id, missed, mesh, NO_RESIDUAL)
        sample, is_new = None, False
        # While the optical flow is unbroken, it is the same person.
        is_steady = not self.rechecks and flow_quality > STEADY_FLOW * self.flow_quality
        self.flow_quality += FLOW_QUALITY_RATE * (flow_quality - self.flow_quality)
        if not is_steady or frame - self.sampled >= SAMPLE_EVERY:
            frames = min(max(frame - self.sampled, 1), SAMPLE_EVERY)
            sample, self.sampled = IdentitySample(frame, *recognise(picture, fit.mesh)), frame
            is_new = self._update_identity(sample, frames) < recognise.thresholds.same
            self.rechecks = RECHECK_FRAMES if is_new else max(self.rechecks - 1, 0)
        store.add_step(self.id, frame, fit.mesh, residual, fit.confidence, flow_quality, sample)
        # A face that has changed may be someone else's, who needs a view of their own.
        if self.viewed is None or frame - self.viewed >= (
            NEW_FACE_VIEW_EVERY if is_new else VIEW_EVERY
        ):
            facing = max(np.cos(np.radians(turn_of(fit.mesh))), 0.2)
            quality = (
                float(fit.confidence**8 * facing**4 * min(fit.place.size, FULL_QUALITY_SIZE)) + 1e-6
            )
            store.add_view(self.id, frame, quality, View.of(picture, fit.mesh))
            self.viewed = frame
        last, steps = self.place, frame - self.end + 1
        self.speed = (fit.place.x - last.x) / steps, (fit.place.y - last.y) / steps
        self.mesh, self.place = fit.mesh, fit.place
        self.flow_patch, self.end = flow_patch, frame + 1

    def _update_identity(self, sample: IdentitySample, frames: int) -> float:
        """Add a sample to the running mean, and return its similarity to the mean before."""
        seen, known = MeanEmbedding.of(sample.embeddings, sample.clarity, frames), self.identity
        self.identity = (known + seen).capped(MAX_IDENTITY_WEIGHT) if known else seen
        return known.embeddings.similarity_to(seen.embeddings) if known else 1

    def saved(self) -> dict[str, Any]:
        """Return this tracklet's part of the tracker's checkpoint."""
        identity = self.identity and [
            self.identity.embeddings.table,
            self.identity.weight,
            self.identity.clarity,
        ]
        values = {f.name: getattr(self, f.name) for f in fields(self)}
        return values | {
            "identity": identity,
            "flow_patch": self.flow_patch and self.flow_patch.crop_to_frame,
        }

    @classmethod
    def restored(cls, saved: dict[str, Any], last_picture: Picture) -> Tracklet:
        tracklet = cls(**saved)
        table, weight, clarity = saved["identity"]
        tracklet.identity = MeanEmbedding(
            Embeddings.of_table(np.array(table, np.float32)), weight, clarity
        )
        tracklet.flow_patch = FlowPatch.of(
            last_picture, tracklet.mesh, np.array(saved["flow_patch"])
        )
        return tracklet
