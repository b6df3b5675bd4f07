"""Running the CAAE in fixed batches, and keeping the edits that are in use."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial

from agetool.ageing.edit import Edit
from agetool.ageing.plan import Plan
from agetool.cast.keyframes import Value
from agetool.pipeline.models import Models
from agetool.pipeline.person_plan import PersonPlan

BATCHES_HELD = 6  # more uses more memory; fewer recomputes edits more often


def _compute_batch(
    entries: Sequence[tuple[PersonPlan, Plan]], models: Models, batch: int
) -> list[Edit]:
    members = entries[batch * models.batch_size : (batch + 1) * models.batch_size]
    return models.ageing_model.edits([(person_plan.views, plan) for person_plan, plan in members])


class EditCache:
    """Computes each person's edits when first needed, and keeps the most recent batches.

    The batches are fixed beforehand. An edit could round differently in another batch, and a
    resumed run would then differ from an uninterrupted one.
    """

    def __init__(self, person_plans: Sequence[PersonPlan], models: Models) -> None:
        edited = sorted(
            (person_plan for person_plan in person_plans if person_plan.tracks),
            key=lambda person_plan: person_plan.tracks[0].first,
        )
        self._entries: list[tuple[PersonPlan, Plan]] = []
        self._starts: dict[int, int] = {}
        for person_plan in edited:
            self._starts[id(person_plan)] = len(self._entries)
            self._entries += [(person_plan, plan) for plan in person_plan.plans.values()]
        self._models, self._achieved = models, dict[int, float]()
        # Not a method, whose cycle with `self` would hold every edit until a full collection.
        self._batch = lru_cache(BATCHES_HELD)(partial(_compute_batch, self._entries, models))

    def _edit(self, entry: int) -> Edit:
        batch, row = divmod(entry, self._models.batch_size)
        self._achieved[entry] = (edit := self._batch(batch)[row]).achieved
        return edit

    def edit(self, person_plan: PersonPlan, plan_index: float, keyed: Mapping[str, Value]) -> Edit:
        """As `PersonPlan.edit_at`."""
        start = self._starts[id(person_plan)]
        return person_plan.edit_at(
            plan_index, keyed, lambda n, _: self._edit(start + n), self._models
        )

    def achieved(self, person_plan: PersonPlan) -> float:
        """Return the lowest `Edit.achieved` of a person who is edited."""
        start = self._starts[id(person_plan)]
        return min(
            self._achieved.get(entry) or self._edit(entry).achieved
            for entry in range(start, start + len(person_plan.plans))
        )
