"""Writing one face's path into the record, a frame at a time."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from agetool.faces.landmarks import Placement, turn_of
from agetool.faces.likeness import Marks, Pool
from agetool.faces.mesh import Fit
from agetool.faces.recognise import Recogniser
from agetool.faces.record import Record, Sample
from agetool.faces.smooth import Glimpse, slip_between
from agetool.faces.views import View
from agetool.networks.contracts import POINTS
from agetool.picture import Picture

VIEW_EVERY, SAMPLE_EVERY, FIT_EVERY = 12, 6, 3  # frames
BRISK = 0.04  # face sizes a frame
MEMORY = 25  # clear frames; what a face looked like before them fades
CALM, DOUBTS = 0.85, 2  # a share of the usual trust in the flow, and frames
SURE, TRUSTY = 0.9, 0.6  # the least sureness, and trust in the flow, to go without a fit
NO_SLIP = np.zeros((POINTS, 2), np.float32)


@dataclass(frozen=True)
class Carried(Fit):
    glimpse: Glimpse
    trust: float


@dataclass
class Trail:
    path: int
    first: int
    end: int
    opens_shot: bool
    mesh: np.ndarray
    speed: tuple[float, float] = (0, 0)  # pixels a frame
    pool: Pool | None = None
    viewed: int | None = None  # the frame of the last view
    fitted: int = 0  # the frame of the mesh network's last fit
    sureness: float = 0  # of that fit
    sampled: int = 0  # the frame of the last look at who it is
    doubts: int = DOUBTS  # how many of the next frames need such a look
    trust: float = 0  # the flow's, lately
    looks: int = 1  # the detector's looks while the face was in view
    hits: int = 1  # and how many of those saw it
    glimpse: Glimpse | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.mesh = np.array(self.mesh, np.float32)
        self.place = Placement.of(self.mesh)

    def expected(self, frame: int) -> Placement:
        """Return where the face should be, if it keeps moving for a few frames."""
        place, steps = self.place, min(frame - self.end + 1, 4)
        if np.hypot(*self.speed) < BRISK * place.size:  # it would only add the mesh's own jitter
            return place
        return replace(place, x=place.x + steps * self.speed[0], y=place.y + steps * self.speed[1])

    def carried(self, frame: int, picture: Picture) -> Fit | None:
        """Follow a calm face by the flow alone, which is what steadies its mesh in any case."""
        is_fresh = frame == self.end and frame - self.fitted < FIT_EVERY
        if (
            not (self.glimpse and is_fresh)
            or self.doubts
            or self.sureness < SURE
            or self.trust < TRUSTY
        ):
            return None
        glimpse = Glimpse.of(picture, self.mesh, self.glimpse.crop_to_frame)
        slip, trust = slip_between(self.glimpse, glimpse)
        if trust < max(CALM * self.trust, TRUSTY):
            return None
        mesh = self.mesh.copy()
        mesh[:, :2] += slip
        return Carried(mesh, Placement.of(mesh), self.sureness, replace(glimpse, mesh=mesh), trust)

    def add(
        self, frame: int, picture: Picture, fit: Fit, record: Record, recognise: Recogniser
    ) -> None:
        """Record the face in `frame`, and bridge any frames since it was last seen."""
        slip, trust, self.sureness = NO_SLIP, 0.0, fit.sureness
        if isinstance(fit, Carried):
            glimpse, trust = fit.glimpse, fit.trust
        else:
            glimpse, self.fitted = Glimpse.of(picture, fit.mesh), frame
            if self.glimpse and frame == self.end:
                slip, trust = slip_between(self.glimpse, glimpse)
        for missed in range(self.end, frame):
            mesh = self.mesh + (fit.mesh - self.mesh) * (missed - self.end + 1) / (
                frame - self.end + 1
            )
            record.add_step(self.path, missed, mesh, NO_SLIP)
        sample, is_new = None, False
        # While the skin flows on from frame to frame, it is the same person's.
        is_calm = not self.doubts and trust > CALM * self.trust
        self.trust += 0.25 * (trust - self.trust)
        if not is_calm or frame - self.sampled >= SAMPLE_EVERY:
            frames = min(max(frame - self.sampled, 1), SAMPLE_EVERY)
            sample, self.sampled = Sample(frame, *recognise(picture, fit.mesh)), frame
            is_new = self._remember(sample, frames) < recognise.bars.same
            self.doubts = DOUBTS if is_new else max(self.doubts - 1, 0)
        record.add_step(self.path, frame, fit.mesh, slip, fit.sureness, trust, sample)
        # A face that has changed may be someone else's, who needs a view of their own.
        if self.viewed is None or frame - self.viewed >= (3 if is_new else VIEW_EVERY):
            facing = max(np.cos(np.radians(turn_of(fit.mesh))), 0.2)
            quality = float(fit.sureness**8 * facing**4 * min(fit.place.size, 120)) + 1e-6
            record.add_view(self.path, frame, quality, View.of(picture, fit.mesh))
            self.viewed = frame
        last, steps = self.place, frame - self.end + 1
        self.speed = (fit.place.x - last.x) / steps, (fit.place.y - last.y) / steps
        self.mesh, self.place, self.glimpse, self.end = fit.mesh, fit.place, glimpse, frame + 1

    def _remember(self, sample: Sample, frames: int) -> float:
        """Return how like the face so far this sample is."""
        seen, known = Pool.of(sample.marks, sample.clarity, frames), self.pool
        self.pool = (known + seen).capped(MEMORY) if known else seen
        return known.marks.like(seen.marks) if known else 1

    def saved(self) -> dict[str, Any]:
        pool = self.pool and [self.pool.marks.table, self.pool.weight, self.pool.clarity]
        return {f.name: getattr(self, f.name) for f in fields(self)} | {
            "pool": pool,
            "glimpse": self.glimpse and self.glimpse.crop_to_frame,
        }

    @classmethod
    def restored(cls, saved: dict[str, Any], last_picture: Picture) -> Trail:
        trail, (table, weight, clarity) = cls(**saved), saved["pool"]
        trail.pool = Pool(Marks.of_table(np.array(table, np.float32)), weight, clarity)
        trail.glimpse = Glimpse.of(last_picture, trail.mesh, np.array(saved["glimpse"]))
        return trail
