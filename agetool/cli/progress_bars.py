"""Progress bars on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.table import Column
from rich.text import Text

from agetool.progress import Progress, silent


class _Speed(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        speed = task.finished_speed or task.speed
        return Text(f"{speed:,.1f}/s" if speed else "", "progress.data.speed")


@contextmanager
def show_progress(quiet: bool) -> Iterator[Progress]:
    """Yield a callback that draws a bar for each stage, from the first time that it is called."""
    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(12),
        bars.MofNCompleteColumn(),
        _Speed(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        bars.TextColumn(
            "{task.fields[detail]}", markup=False, table_column=Column(overflow="fold")
        ),
    )
    display, tasks = bars.Progress(*columns, console=Console(stderr=True)), {}

    def update(stage: str, done: int, total: int | None) -> None:
        stage, _, detail = stage.partition(": ")
        if stage not in tasks:
            display.start()
            tasks[stage] = display.add_task(stage, total=total, detail=detail)
        elif done <= 1 and display.tasks[tasks[stage]].finished:  # the next file
            display.reset(tasks[stage])
        display.update(tasks[stage], completed=done, total=total, detail=detail)

    try:
        yield silent if quiet else update
    except KeyboardInterrupt:
        display.console.print("Stopped. The same command carries on, or starts again.")
        raise
    finally:
        if tasks:
            display.stop()
