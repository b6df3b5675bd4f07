"""Writing one face's path into the record, a frame at a time."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from agetool.faces.landmarks import POINTS, Placement, turn_of
from agetool.faces.likeness import Marks, Pool
from agetool.faces.mesh import Fit
from agetool.faces.recognise import Recogniser
from agetool.faces.record import Record, Sample
from agetool.faces.smooth import Glimpse, slip_between
from agetool.faces.views import View
from agetool.picture import Picture

VIEW_EVERY = 12  # frames
BRISK = 0.04  # face sizes a frame
MEMORY = 25  # clear frames; what a face looked like before them fades
NO_SLIP = np.zeros((POINTS, 2), np.float32)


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
    looks: int = 1  # the detector's looks while the face was in view
    hits: int = 1  # and how many of those saw it
    glimpse: Glimpse | None = field(default=None, repr=False)

    @property
    def place(self) -> Placement:
        return Placement.of(self.mesh)

    def expected(self, frame: int) -> Placement:
        """Return where the face should be, if it keeps moving for a few frames."""
        place, steps = self.place, min(frame - self.end + 1, 4)
        if np.hypot(*self.speed) < BRISK * place.size:  # it would only add the mesh's own jitter
            return place
        return replace(place, x=place.x + steps * self.speed[0], y=place.y + steps * self.speed[1])

    def add(
        self, frame: int, picture: Picture, fit: Fit, record: Record, recognise: Recogniser
    ) -> None:
        """Record the face in `frame`, and bridge any frames since it was last seen."""
        glimpse, slip, trust = Glimpse.of(picture, fit.mesh), NO_SLIP, 0.0
        if self.glimpse and frame == self.end:
            slip, trust = slip_between(self.glimpse, glimpse)
        between = np.linspace(self.mesh, fit.mesh, frame - self.end + 2)[1:-1]
        for missed, mesh in enumerate(between, self.end):
            record.add_step(self.path, missed, mesh, NO_SLIP)
        sample, is_new = None, False
        if frame > self.end or (frame - self.first) % recognise.every == 0:
            sample = Sample(frame, *recognise(picture, fit.mesh))
            is_new = self._remember(sample) < recognise.bars.same
        record.add_step(self.path, frame, fit.mesh, slip, fit.sureness, trust, sample)
        # A face that has changed may be someone else's, who needs a view of their own.
        if self.viewed is None or frame - self.viewed >= (3 if is_new else VIEW_EVERY):
            facing = max(np.cos(np.radians(turn_of(fit.mesh))), 0.2)
            quality = float(fit.sureness**8 * facing**4 * min(fit.place.size, 120)) + 1e-6
            record.add_view(self.path, frame, quality, View.of(picture, fit.mesh))
            self.viewed = frame
        last, steps = self.place, frame - self.end + 1
        self.speed = (fit.place.x - last.x) / steps, (fit.place.y - last.y) / steps
        self.mesh, self.glimpse, self.end = fit.mesh, glimpse, frame + 1

    def _remember(self, sample: Sample) -> float:
        """Return how like the face so far this sample is."""
        seen, known = Pool.of(sample.marks, sample.clarity), self.pool
        self.pool = (known + seen).capped(MEMORY) if known else seen
        return known.marks.like(seen.marks) if known else 1

    def saved(self) -> dict[str, Any]:
        pool = self.pool and [self.pool.marks.table, self.pool.weight, self.pool.clarity]
        return vars(self) | {"pool": pool, "glimpse": None}

    @classmethod
    def restored(cls, saved: dict[str, Any], last_picture: Picture) -> "Trail":
        mesh, (table, weight, clarity) = np.array(saved["mesh"], np.float32), saved["pool"]
        pool = Pool(Marks.of_table(np.array(table, np.float32)), weight, clarity)
        trail = cls(**saved)
        trail.mesh, trail.pool, trail.glimpse = mesh, pool, Glimpse.of(last_picture, mesh)
        return trail
