"""Running the CAAE in fixed batches, and keeping the edits that are in use."""

from collections.abc import Sequence
from functools import lru_cache, partial

from agetool.ageing.edit import Edit
from agetool.ageing.plan import Plan
from agetool.pipeline.models import Models
from agetool.pipeline.person_plan import PersonPlan

BATCHES_HELD = 6


def _made(orders: Sequence[tuple[PersonPlan, Plan]], models: Models, batch: int) -> list[Edit]:
    own = orders[batch * models.batch_size : (batch + 1) * models.batch_size]
    return models.ageing_model.edits([(person_plan.views, plan) for person_plan, plan in own])


class EditCache:
    """Batches are fixed beforehand: another batch could round differently, and so resume so."""

    def __init__(self, person_plans: Sequence[PersonPlan], models: Models) -> None:
        worn = sorted(
            (c for c in person_plans if c.tracks),
            key=lambda person_plan: person_plan.tracks[0].first,
        )
        self._orders: list[tuple[PersonPlan, Plan]] = []
        self._starts: dict[int, int] = {}
        for person_plan in worn:
            self._starts[id(person_plan)] = len(self._orders)
            self._orders += [(person_plan, plan) for plan in person_plan.plans.values()]
        self._models = models
        # Not a method, whose cycle with `self` would hold every edit until a full collection.
        self._batch = lru_cache(BATCHES_HELD)(partial(_made, self._orders, models))

    def edit(self, person_plan: PersonPlan, place: float) -> Edit:
        """`place` is from `PersonPlan.place_at`."""

        def made(number: int) -> Edit:
            batch, row = divmod(self._starts[id(person_plan)] + number, self._models.batch_size)
            return self._batch(batch)[row]

        lower, share = int(place), place % 1
        return made(lower).toward(made(lower + 1), share) if share else made(lower)
