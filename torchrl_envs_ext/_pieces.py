"""A user's own transform, network or algorithm: its name, and errors that say whose they are."""

from __future__ import annotations

import contextlib
import functools
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_LIBRARIES = ("site-packages", "dist-packages", Path(__file__).parent.name)


class PieceError(ValueError):
    """Names the piece that raised, or that gave something wrong."""


def name_of(piece: Any) -> str:
    while isinstance(piece, functools.partial):
        piece = piece.func
    return piece if isinstance(piece, str) else getattr(piece, "__name__", type(piece).__name__)


def fault(kind: str, piece: Any, what: str) -> PieceError:
    return PieceError(f"The {kind} {name_of(piece)} {what}")


@contextlib.contextmanager
def blaming(kind: str, piece: Any, what: str = "failed") -> Iterator[None]:
    """`piece` may be its name."""
    try:
        yield
    except (PieceError, ChildProcessError):  # The latter is for a run's other processes.
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if {*Path(f.filename).parts}.isdisjoint(_LIBRARIES)]
        where = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
        raise fault(kind, piece, f"{what}{where}: {type(error).__name__}: {error}") from error
