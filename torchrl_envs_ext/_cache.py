"""The user's cache of downloads: where it is, and how a folder gets into it whole."""

from __future__ import annotations

import contextlib
import gzip
import hashlib
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

import filelock
import platformdirs

from torchrl_envs_ext import _files

CACHE_VARIABLE = "TORCHRL_ENVS_CACHE"
OFFLINE_VARIABLE = "TORCHRL_ENVS_OFFLINE"


class FetchError(RuntimeError):
    """Files could not be downloaded, verified or unpacked."""


def cache_dir() -> Path:
    """Returns the cache's folder, which may not exist yet."""
    chosen = os.environ.get(CACHE_VARIABLE)
    folder = chosen or platformdirs.user_cache_dir("torchrl_envs_ext")
    return Path(folder).expanduser().absolute()


def offline() -> bool:
    """Whether the user has forbidden downloads."""
    value = os.environ.get(OFFLINE_VARIABLE, "")
    return value.strip().lower() not in ("", "0", "false", "no", "off")


def require_online(what: str, command: str) -> None:
    """Refuses to download `what` when offline; `command` fetches it ahead of time."""
    if offline():
        raise FetchError(
            f"{what} is not in {cache_dir()}, and {OFFLINE_VARIABLE} forbids downloads. Run "
            f"`{command}` without that variable, or set {CACHE_VARIABLE} to a cache that has it."
        )


def check_sha256(file: Path, expected: str) -> None:
    """Fails unless the file has this hexadecimal digest."""
    with file.open("rb") as stream:
        actual = hashlib.file_digest(stream, "sha256").hexdigest()
    if actual != expected:
        raise FetchError(
            f"{file} has SHA-256 {actual}, not {expected}: it is damaged, or another file. "
            "Download it again."
        )


def unpack(archive: Path, folder: Path) -> None:
    """Unpacks a tar archive that holds only plain files and folders, all inside `folder`.

    tarfile's own filters would do, but Python 3.11.0 to 3.11.3 lack them.
    """
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                path = PureWindowsPath(member.name)  # Reads both kinds of slash, and drives.
                if path.anchor or ".." in path.parts or not (member.isfile() or member.isdir()):
                    raise FetchError(
                        f"Refusing {archive}: {member.name!r} is a link, a special file or "
                        "a path outside the archive's folder."
                    )
                target = folder.joinpath(*path.parts)
                content = tar.extractfile(member)
                if content is None:
                    target.mkdir(parents=True, exist_ok=True)
                    continue
                target.parent.mkdir(parents=True, exist_ok=True)
                with _files.naming(target), content, target.open("wb") as copy:
                    shutil.copyfileobj(content, copy)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise FetchError(f"{archive} is not a whole tar archive. Download it again.") from error


def provide(
    name: str, build: Callable[[Path], Path], complete: Callable[[Path], bool] = Path.is_dir
) -> Path:
    """Returns the cache's folder `name`, built first unless it is `complete`.

    `build` gets an empty scratch folder and returns a folder inside it, which is
    renamed into place: no process sees half of it. Of several processes that start
    at once, one builds and the rest wait. A complete cache may be read-only.
    """
    target = cache_dir() / name
    if complete(target):
        return target
    home = target.parent
    with contextlib.ExitStack() as stack:
        try:
            home.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(home / f".{target.name}.lock"))
            if complete(target):
                return target
            prefix = f".{target.name}.partial-"
            for abandoned in home.glob(f"{prefix}*"):  # Left by a process that was killed.
                shutil.rmtree(abandoned, ignore_errors=True)
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory("", prefix, home)))
        except OSError as error:
            raise FetchError(
                f"Cannot write to the cache {home} ({error}). Set {CACHE_VARIABLE} to a "
                "folder that you can write to."
            ) from error
        (scratch / "new").mkdir()
        built = build(scratch / "new")
        if target.exists():
            target.rename(scratch / "damaged")
        built.rename(target)
    return target
