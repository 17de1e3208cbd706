"""Writes a file so that a failure never leaves half of one, or harms an earlier one."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Puts `path` in an error of the system, which for a full disk names no file."""
    try:
        yield
    except OSError as error:
        if error.errno is not None and (
            error.filename is None or ".partial" in str(error.filename)
        ):
            error.filename = os.fspath(path)
        raise


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a path to write, with the same ending. It becomes `path` if nothing is raised."""
    path = Path(path)
    # A device or a pipe, such as /dev/stdout, is written to and never replaced.
    stream = path.exists() and not path.is_file()
    target = path.resolve()
    if not stream:
        target.parent.mkdir(parents=True, exist_ok=True)
    beside = None if stream else target.parent
    with naming(path), tempfile.TemporaryDirectory(".partial", ".", beside) as folder:
        partial = Path(folder, "new" + "".join(path.suffixes))
        yield partial
        if stream:
            path.write_bytes(partial.read_bytes())
        else:
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """Replaces the file whole or not at all. Its folder is made if need be."""
    with replacing(path) as partial:
        partial.write_bytes(data)
