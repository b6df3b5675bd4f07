"""The model card of a run. It names no file and no person, so that weights can be shared."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agetool.files import atomic_write
from agetool.training.data.statistics import DataStatistics
from agetool.training.engine.recipe import Recipe
from agetool.training.engine.task import Task


@dataclass(frozen=True)
class ModelCard:
    """What is known of a run before it trains, from which its model card is written."""

    model: str
    recipe: Recipe
    statistics: DataStatistics
    notes: Sequence[str]

    def text(self, steps: int, figures: dict[str, float]) -> str:
        """Return the card as Markdown, given the steps taken and the held-out figures."""
        rows = "".join(f"| {name} | {value:g} |\n" for name, value in figures.items())
        return "\n\n".join(
            [
                f"# Weights from `agetool train {self.model}`",
                "Weights inherit the terms of their data, and of any weights that they start from.",
                *self.notes,
                f"## Data\n\n```\n{self.statistics.counts()}\n```",
                f"## Recipe\n\nSteps taken: {steps:,}.\n\n```toml\n{self.recipe.text()}```",
                "## On held-out faces",
                f"| Figure | Value |\n|---|---|\n{rows}" if rows else "Nothing was measured.\n",
            ]
        )


def publish(task: Task, card: str, path: Path) -> None:
    """Write the card beside `path`, then the weights, whose presence means a finished run."""
    with atomic_write(path.with_suffix(".md")) as draft:
        draft.write_text(card, "utf-8")
    task.export(path, {"card": card, **task.facts})
