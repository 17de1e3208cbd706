"""Writes files so that a failure leaves no half of one, and no two runs write the same."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock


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


class RunLock:
    """Keeps other runs from `guarded`, from `acquire` until `release` or the end of the process."""

    def __init__(self, guarded: Path, file: Path) -> None:
        self.file, self._guarded = file, guarded
        self._lock = filelock.FileLock(file, timeout=0)

    def acquire(self) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise BlockingIOError(
                f"Another run is using {self._guarded}. Stop it first, or write elsewhere."
            ) from None

    def release(self) -> None:
        self._lock.release()
