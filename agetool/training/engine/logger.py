"""What a run shows of itself as it goes: JSON lines, curves and sample sheets."""

import json
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from agetool.files import staged
from agetool.imaging.montage import BACKDROP, labelled, save_png, strip

PANEL, MARGIN, COLUMNS = (360, 160), 10, 3
INK = (255, 190, 80)


class RunLogger:
    def __init__(self, folder: Path, step: int) -> None:
        """Lines from beyond `step` are dropped, since those steps are about to be taken again."""
        self._folder, self._log = folder, folder / "losses.jsonl"
        lines = self._log.read_text().split("\n")[:-1] if step and self._log.exists() else []
        self._rows = [row for row in map(json.loads, lines) if row["step"] <= step]

    def add(self, step: int, losses: dict[str, float]) -> None:
        self._rows.append({"step": step} | {name: round(loss, 5) for name, loss in losses.items()})
        with staged(self._log) as draft:
            draft.write_text("".join(json.dumps(row) + "\n" for row in self._rows))
        panels = [
            _curve(name, [(row["step"], row[name]) for row in self._rows if name in row])
            for name in losses
        ]
        panels += [np.full_like(panels[0], BACKDROP)] * (-len(panels) % COLUMNS)
        rows = [np.hstack(panels[n : n + COLUMNS]) for n in range(0, len(panels), COLUMNS)]
        save_png(np.vstack(rows), self._folder / "curves.png")

    def show(self, step: int, sheet: np.ndarray | None) -> None:
        if sheet is not None:
            save_png(sheet, self._folder / "samples" / f"{step:06}.png")


def _curve(name: str, points: Sequence[tuple[int, float]]) -> np.ndarray:
    steps, values = np.array(points, float).T
    unit = np.column_stack([steps / max(steps[-1], 1), values.max() - values])
    unit[:, 1] /= np.ptp(values) or 1
    places = (MARGIN + unit * (np.array(PANEL) - 2 * MARGIN)).astype(np.int32)
    panel = np.zeros((*PANEL[::-1], 3), np.uint8)
    panel[:, [0, -1]] = BACKDROP
    cv2.polylines(panel, [places], False, INK, 1, cv2.LINE_AA)
    cv2.circle(panel, places[-1].tolist(), 3, INK, cv2.FILLED)
    axes = f"between {values.min():.3g} and {values.max():.3g}, over {steps[-1]:,.0f} steps"
    return np.vstack([labelled(panel, f"{name}: {values[-1]:.3g}"), strip(axes, PANEL[0], 14)])
