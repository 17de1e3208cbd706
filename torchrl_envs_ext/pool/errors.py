"""How a row's failure reaches the caller."""

from __future__ import annotations


class WorkerError(RuntimeError):
    """A simulator raised in a worker, or its worker died or hung.

    Attributes:
        rows: The rows of the batch that lost their episode.
    """

    def __init__(self, message: str, rows: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.rows = rows
