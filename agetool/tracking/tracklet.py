"""Writing one face's path into the record, a frame at a time."""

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
from agetool.tracking.smoothing import FlowPatch, slip_between
from agetool.tracking.store import IdentitySample, TrackStore

VIEW_EVERY, SAMPLE_EVERY, FIT_EVERY = 12, 6, 3  # frames
BRISK = 0.04  # face sizes a frame
MEMORY = 25  # clear frames; what a face looked like before them fades
CALM, DOUBTS = 0.85, 2  # a share of the usual trust in the flow, and frames
SURE, TRUSTY = 0.9, 0.6  # the least sureness, and trust in the flow, to go without a fit
NO_SLIP = np.zeros((POINTS, 2), np.float32)


@dataclass(frozen=True)
class FlowFit(MeshFit):
    flow_patch: FlowPatch
    trust: float


@dataclass
class Tracklet:
    path: int
    first: int
    end: int
    opens_shot: bool
    mesh: np.ndarray
    speed: tuple[float, float] = (0, 0)  # pixels a frame
    identity: MeanEmbedding | None = None
    viewed: int | None = None  # the frame of the last view
    fitted: int = 0  # the frame of the mesh network's last fit
    confidence: float = 0  # of that fit
    sampled: int = 0  # the frame of the last look at who it is
    doubts: int = DOUBTS  # how many of the next frames need such a look
    trust: float = 0  # the flow's, lately
    looks: int = 1  # the detector's looks while the face was in view
    hits: int = 1  # and how many of those saw it
    flow_patch: FlowPatch | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.mesh = np.array(self.mesh, np.float32)
        self.place = Placement.of(self.mesh)

    def expected(self, frame: int) -> Placement:
        """Return where the face should be, if it keeps moving for a few frames."""
        place, steps = self.place, min(frame - self.end + 1, 4)
        if np.hypot(*self.speed) < BRISK * place.size:  # it would only add the mesh's own jitter
            return place
        return replace(place, x=place.x + steps * self.speed[0], y=place.y + steps * self.speed[1])

    def carried(self, frame: int, picture: Picture) -> MeshFit | None:
        """Follow a calm face by the flow alone, which is what steadies its mesh in any case."""
        is_fresh = frame == self.end and frame - self.fitted < FIT_EVERY
        if (
            not (self.flow_patch and is_fresh)
            or self.doubts
            or self.confidence < SURE
            or self.trust < TRUSTY
        ):
            return None
        flow_patch = FlowPatch.of(picture, self.mesh, self.flow_patch.crop_to_frame)
        slip, trust = slip_between(self.flow_patch, flow_patch)
        if trust < max(CALM * self.trust, TRUSTY):
            return None
        mesh = self.mesh.copy()
        mesh[:, :2] += slip
        return FlowFit(
            mesh, Placement.of(mesh), self.confidence, replace(flow_patch, mesh=mesh), trust
        )

    def add(
        self, frame: int, picture: Picture, fit: MeshFit, store: TrackStore, recognise: Recogniser
    ) -> None:
        """Record the face in `frame`, and bridge any frames since it was last seen."""
        slip, trust, self.confidence = NO_SLIP, 0.0, fit.confidence
        if isinstance(fit, FlowFit):
            flow_patch, trust = fit.flow_patch, fit.trust
        else:
            flow_patch, self.fitted = FlowPatch.of(picture, fit.mesh), frame
            if self.flow_patch and frame == self.end:
                slip, trust = slip_between(self.flow_patch, flow_patch)
        for missed in range(self.end, frame):
            mesh = self.mesh + (fit.mesh - self.mesh) * (missed - self.end + 1) / (
                frame - self.end + 1
            )
            store.add_step(self.path, missed, mesh, NO_SLIP)
        sample, is_new = None, False
        # While the skin flows on from frame to frame, it is the same person's.
        is_calm = not self.doubts and trust > CALM * self.trust
        self.trust += 0.25 * (trust - self.trust)
        if not is_calm or frame - self.sampled >= SAMPLE_EVERY:
            frames = min(max(frame - self.sampled, 1), SAMPLE_EVERY)
            sample, self.sampled = IdentitySample(frame, *recognise(picture, fit.mesh)), frame
            is_new = self._remember(sample, frames) < recognise.thresholds.same
            self.doubts = DOUBTS if is_new else max(self.doubts - 1, 0)
        store.add_step(self.path, frame, fit.mesh, slip, fit.confidence, trust, sample)
        # A face that has changed may be someone else's, who needs a view of their own.
        if self.viewed is None or frame - self.viewed >= (3 if is_new else VIEW_EVERY):
            facing = max(np.cos(np.radians(turn_of(fit.mesh))), 0.2)
            quality = float(fit.confidence**8 * facing**4 * min(fit.place.size, 120)) + 1e-6
            store.add_view(self.path, frame, quality, View.of(picture, fit.mesh))
            self.viewed = frame
        last, steps = self.place, frame - self.end + 1
        self.speed = (fit.place.x - last.x) / steps, (fit.place.y - last.y) / steps
        self.mesh, self.place, self.flow_patch, self.end = (
            fit.mesh,
            fit.place,
            flow_patch,
            frame + 1,
        )

    def _remember(self, sample: IdentitySample, frames: int) -> float:
        """Return how like the face so far this sample is."""
        seen, known = MeanEmbedding.of(sample.embeddings, sample.clarity, frames), self.identity
        self.identity = (known + seen).capped(MEMORY) if known else seen
        return known.embeddings.similarity_to(seen.embeddings) if known else 1

    def saved(self) -> dict[str, Any]:
        identity = self.identity and [
            self.identity.embeddings.table,
            self.identity.weight,
            self.identity.clarity,
        ]
        return {f.name: getattr(self, f.name) for f in fields(self)} | {
            "identity": identity,
            "flow_patch": self.flow_patch and self.flow_patch.crop_to_frame,
        }

    @classmethod
    def restored(cls, saved: dict[str, Any], last_picture: Picture) -> Tracklet:
        tracklet, (table, weight, clarity) = cls(**saved), saved["identity"]
        tracklet.identity = MeanEmbedding(
            Embeddings.of_table(np.array(table, np.float32)), weight, clarity
        )
        tracklet.flow_patch = FlowPatch.of(
            last_picture, tracklet.mesh, np.array(saved["flow_patch"])
        )
        return tracklet
