"""Says what a benchmark is doing, and how long the rest will take."""

from __future__ import annotations

import contextlib
import statistics
import sys
from collections.abc import Iterator, Mapping
from time import monotonic


class Progress:
    """Prints a line for each piece of work, so that a log reads as well as a terminal.

    Args:
        left: How many pieces there are of each kind.
        guesses: The seconds of a piece of some kinds, until one has been timed.
    """

    def __init__(self, left: Mapping[str, int], guesses: Mapping[str, float], shown: bool) -> None:
        self._left, self._guesses, self._shown = dict(left), guesses, shown
        self._seconds: dict[str, list[float]] = {kind: [] for kind in left}

    @contextlib.contextmanager
    def doing(self, kind: str, what: str, is_whole: bool = True) -> Iterator[None]:
        """A piece that was begun earlier tells nothing of how long the others take."""
        if self._shown:
            print(f"{what}.{self._time_left()}", file=sys.stderr, flush=True)
        start = monotonic()
        yield
        if is_whole:
            self._seconds[kind].append(monotonic() - start)
        self._left[kind] -= 1

    def _time_left(self) -> str:
        each = {kind: statistics.fmean(own) for kind, own in self._seconds.items() if own}
        each = {**self._guesses, **each}
        if not (seconds := sum(each.get(kind, 0) * count for kind, count in self._left.items())):
            return ""
        is_whole = all(kind in each for kind, count in self._left.items() if count)
        hours, minutes = divmod(max(round(seconds / 60), 1), 60)
        span = f"{hours} h {minutes} min" if hours else f"{minutes} min"
        return f" {'About' if is_whole else 'Over'} {span} left."
