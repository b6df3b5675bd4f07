"""What a run writes as it goes: its losses as JSON lines, their curves, and sample sheets."""

import json
import math
import time
from pathlib import Path

import numpy as np

from agetool.files import atomic_write
from agetool.media.photos.writer import save_png

# Drawing takes about 0.3 s, which a quick run should not pay at every checkpoint.
REDRAW_SECONDS = 30
PANEL_INCHES, COLUMNS = (3.6, 2.4), 3  # each loss has a panel


class RunLogger:
    """Writes losses.jsonl, curves.png and samples/ in a run's folder."""

    def __init__(self, folder: Path, step: int) -> None:
        """Lines from beyond `step` are dropped, since those steps are about to be taken again."""
        self._folder, self._log = folder, folder / "losses.jsonl"
        lines = self._log.read_text().split("\n")[:-1] if step and self._log.exists() else []
        self._rows = [row for row in map(json.loads, lines) if row["step"] <= step]
        self._drawn_at, self._rows_drawn = -math.inf, 0

    def add(self, step: int, losses: dict[str, float]) -> None:
        """Log each loss's mean since the last call. The curves lag until `draw_curves`."""
        self._rows.append({"step": step} | {name: round(loss, 5) for name, loss in losses.items()})
        with atomic_write(self._log) as draft:
            draft.write_text("".join(json.dumps(row) + "\n" for row in self._rows))
        if time.monotonic() - self._drawn_at >= REDRAW_SECONDS:
            self.draw_curves()

    def draw_curves(self) -> None:
        """Bring curves.png up to date."""
        if len(self._rows) > self._rows_drawn:
            save_png(_curves(self._rows), self._folder / "curves.png")
            self._drawn_at, self._rows_drawn = time.monotonic(), len(self._rows)

    def save_samples(self, step: int, sheet: np.ndarray | None) -> None:
        if sheet is not None:
            save_png(sheet, self._folder / "samples" / f"{step:06}.png")


def _curves(log: list[dict[str, float]]) -> np.ndarray:
    """Plot every loss against the step, as (height, width, 3) uint8 RGB."""
    # matplotlib is slow to import, and a run without steps never needs it.
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    names = list(dict.fromkeys(name for row in log for name in row if name != "step"))
    rows, columns = math.ceil(len(names) / COLUMNS), min(len(names), COLUMNS)
    width, height = PANEL_INCHES
    figure = Figure((columns * width, rows * height), dpi=100)
    for number, name in enumerate(names):
        steps, values = np.array([(row["step"], row[name]) for row in log if name in row]).T
        row, column = divmod(number, COLUMNS)
        # Fixed margins, since a layout engine draws everything twice.
        left, bottom = (column + 0.2) / columns, (rows - row - 0.79) / rows
        axes = figure.add_axes((left, bottom, 0.74 / columns, 0.65 / rows))
        axes.plot(steps, values, marker="o", markevery=[-1])
        axes.set(title=f"{name}: {values[-1]:.3g}", xlabel="step", xlim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]
