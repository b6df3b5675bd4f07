"""One person's change of age as maps, and what any ageing network must offer to make them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from agetool.ageing.greying import Greying
from agetool.ageing.hair_colour import HairColour
from agetool.ageing.layout import Layout
from agetool.ageing.plan import Plan
from agetool.ageing.skin import Skin
from agetool.faces.views import View

# `Edit.headroom`. De-ageing gets less: it should lift a fold only to the level of the skin around.
AGEING_HEADROOM, DEAGEING_HEADROOM = 1.28, 1.15
WARMTH = 0.3  # of the networks that give none
BODY_RELIEF = (30, 75, 100), (1, 1.35, 1.45)  # ages, and how marked the skin of the body is at them
BODY_SMOOTHING = 2.2  # removal finds only part of that relief


@dataclass(frozen=True)
class Subject:
    """What an editor is given of one person: their unwrapped skin, and their best view."""

    skin: Skin
    view: View
    guides: Sequence[tuple[Subject, float]] = ()  # the faces of `--like`, and their ages
    look: tuple[Skin, float] | None = None  # the skin and age of who lends the wrinkles


@dataclass(frozen=True)
class Edit:
    """One person's change of age, as float32 maps in the skin layout. It holds for any pose.

    The maps are at TONE_SIZE, unless a field says otherwise. A network gives it at a strength of 1,
    and `directed` scales it and decides its greying.
    """

    tone: np.ndarray  # (height, width, 3) to add, as `tone_of` defines it
    lines: np.ndarray  # log luma to add, at DETAIL_SIZE
    own_lines: np.ndarray  # the share of the face's existing lines to add; -1 removes them
    shape: np.ndarray  # (468, 3) to add, in the head's own axes and in face sizes
    warmth: float  # the share by which Cb and Cr lag a change in luma. Creases are redder
    body_lines: np.ndarray  # (2,) as `own_lines`: for the neck and chest, and for ears and scalp
    headroom: float  # the most that a pixel is brightened to, as a multiple of the skin around
    hair: HairColour | None = None  # as it is before the edit
    greying: Greying = field(default_factory=Greying)
    painted: np.ndarray | None = None  # 0..1: scales the edit of brows, beard and body
    achieved: float = 1  # the share of the asked years that the estimator sees in the result

    @classmethod
    def of(
        cls,
        plan: Plan,
        tone: np.ndarray,
        lines: np.ndarray,
        own_lines: np.ndarray,
        shape: np.ndarray,
        warmth: float = WARMTH,
    ) -> Edit:
        """Take a network's maps to an edit between the plan's ages."""
        before, after = np.interp((plan.source_age, plan.target_age), *BODY_RELIEF).tolist()
        is_older = plan.target_age > plan.source_age
        return cls(
            np.ascontiguousarray(tone),
            lines,
            own_lines,
            shape,
            float(warmth),
            np.full(2, (after / before - 1) * (1 if is_older else BODY_SMOOTHING), np.float32),
            AGEING_HEADROOM if is_older else DEAGEING_HEADROOM,
        )

    def toward(self, other: Edit, share: float) -> Edit:
        """Mix in `share` of the same person's edit for another age."""

        def mixed(mine: Any, theirs: Any) -> Any:
            if isinstance(mine, Greying):
                return mine.toward(theirs, share)
            if mine is None or isinstance(mine, HairColour):
                return mine
            return mine + share * (theirs - mine)

        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Edit(*(mixed(*pair) for pair in pairs))


class Editor(Protocol):
    """Makes edits with one kind of ageing network."""

    layout: Layout

    def edits(self, subjects: Sequence[Subject], plans: Sequence[Plan]) -> list[Edit]:
        """Return an edit for each subject and plan, computed as one batch."""
