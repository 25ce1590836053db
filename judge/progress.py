"""Progress with time left, on standard error."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

log = logging.getLogger(__name__)
stderr = Console(stderr=True, highlight=False)

_SECONDS_BETWEEN_LOG_LINES = 30


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that counts finished work: a bar in a terminal, an occasional log line elsewhere."""
    if not stderr.is_terminal:
        yield _logged_progress(description, total)
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=stderr, speed_estimate_period=600, transient=True) as bar:
        task = bar.add_task(description, total=total)
        yield lambda count: bar.advance(task, count)


def _logged_progress(description: str, total: int) -> Callable[[int], None]:
    started = last_line = time.monotonic()
    done = 0

    def advance(count: int) -> None:
        nonlocal done, last_line
        done += count
        now = time.monotonic()
        if done and now - last_line >= _SECONDS_BETWEEN_LOG_LINES:
            left = timedelta(seconds=round((now - started) * (total - done) / done))
            log.info("%s: %s of %s, %s left", description, f"{done:,}", f"{total:,}", left)
            last_line = now

    return advance
