"""Finds Melting Pot's configs and Lua, and its engine, without importing the stock package."""

from __future__ import annotations

import functools
import importlib.util
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from types import ModuleType

from torchrl_envs_ext import _cache
from torchrl_envs_ext.meltingpot.stock import wheels

__all__ = ["cached", "fetch", "installed", "require_engine", "root", "version"]

PINNED_VERSION = "2.4.1"
SHA256 = "572e3512b089ced24e3e4fe17857d54029d5937d3d8c0c0b5e32229d02f609f7"
_FOLDER = f"dm_meltingpot-{PINNED_VERSION}"
_WHAT = f"Melting Pot {PINNED_VERSION}'s source"
# No level is among them: forks drop those that they do not use.
_LANDMARKS = ("configs/substrates/__init__.py", "lua/modules/api_factory.lua")


@functools.cache
def root() -> Path:
    """Returns the folder that contains the `meltingpot` package, fetching it if need be."""
    return installed() or fetch()


def version() -> str:
    """Returns the dm-meltingpot version of `root()`; "unknown" for a bare checkout."""
    folder = root()
    if folder == cached():
        return PINNED_VERSION
    # An editable install keeps its metadata elsewhere on the path.
    found = metadata.distributions(name="dm-meltingpot", path=[str(folder), *sys.path])
    return next((distribution.version for distribution in found), "unknown")


def _has_games(folder: Path) -> bool:
    return all((folder / "meltingpot" / name).is_file() for name in _LANDMARKS)


def installed() -> Path | None:
    """Returns the folder from which `import meltingpot` loads, if it has the games."""
    for finder in sys.meta_path:  # importlib.util.find_spec would trust sys.modules.
        spec = finder.find_spec("meltingpot", None) if hasattr(finder, "find_spec") else None
        for package in (spec and spec.submodule_search_locations) or ():
            folder = Path(package).absolute().parent
            if _has_games(folder):
                return folder
            _refuse_unreadable_fork(Path(package))
    return None


def _refuse_unreadable_fork(package: Path) -> None:
    """Stock's games must not stand in for a package that has games of its own."""
    if (package / "python/configs/substrates").is_dir():
        problem = (
            "has the layout of Melting Pot 2.1 or earlier, and only that of 2.2 and later can be "
            "played. Carry its changes over to such a checkout"
        )
    elif any((package / name).is_dir() for name in ("configs/substrates", "lua")):
        missing = next(name for name in _LANDMARKS if not (package / name).is_file())
        problem = f"lacks {missing}. Put its whole checkout on the path"
    else:
        return
    raise ImportError(
        f"The meltingpot package in {package} {problem}, or take it off the path to play the "
        "stock games."
    )


def cached() -> Path | None:
    """Returns the cache's copy, if it has been fetched."""
    folder = _cache.cache_dir() / _FOLDER
    return folder if _has_games(folder) else None


def fetch(archive: Path | None = None) -> Path:
    """Returns the cache's copy, first unpacking it from `archive` or from a download."""
    if archive is not None:
        _cache.check_sha256(archive, SHA256)
    elif cached() is None:
        _cache.require_online(_WHAT, "torchrl-envs fetch")

    def build(scratch: Path) -> Path:
        verb = "Unpacking" if archive else "Downloading"
        print(f"{verb} {_WHAT} into {_cache.cache_dir()} (once).", file=sys.stderr, flush=True)
        _cache.unpack(archive or _download(scratch), scratch / "unpacked")
        (top,) = (scratch / "unpacked").iterdir()
        return top

    return _cache.provide(_FOLDER, build, _has_games)


def _download(scratch: Path) -> Path:
    """Gets the archive through pip, so that the user's index, proxy and certificates apply."""
    # pip runs the archive's setup.py for its metadata, so pip itself must check the hash first.
    wanted = scratch / "requirement.txt"
    wanted.write_text(f"dm-meltingpot=={PINNED_VERSION} --hash=sha256:{SHA256}\n")
    options = ["--no-deps", "--require-hashes", "--no-binary=dm-meltingpot", "--no-input"]
    options += ["--disable-pip-version-check", "-r", str(wanted), "-d", str(scratch / "archive")]
    pip = subprocess.run(
        [sys.executable, "-P", "-m", "pip", "download", *options],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if pip.returncode:
        said = " ".join(" ".join(pip.stderr.strip().splitlines()[-8:]).split())
        raise _cache.FetchError(
            f"pip could not download {_WHAT}. Check pip's index settings, or get "
            f"{_FOLDER}.tar.gz elsewhere and run `torchrl-envs fetch --source FILE`. "
            f"pip said: {said}"
        )
    (archive,) = (scratch / "archive").iterdir()
    _cache.check_sha256(archive, SHA256)
    return archive


def dmlab2d_folder() -> Path | None:
    """Returns the folder of the `dmlab2d` package, if it is installed, without importing it."""
    spec = importlib.util.find_spec("dmlab2d")
    return Path(spec.origin).parent if spec and spec.origin else None


def require_engine() -> ModuleType:
    """Returns the `dmlab2d` module, or says why the Lua engine cannot run here."""
    try:
        return importlib.import_module("dmlab2d")
    except ImportError as error:
        if obstacle := wheels.obstacle():
            raise ImportError(
                f"The Lua engine, dmlab2d, cannot run here: it has no wheel for {obstacle}. "
                f"There are wheels for {wheels.PLATFORMS}. Use one of those (a container or WSL "
                "will do), or build dmlab2d from source."
            ) from error
        raise ImportError(
            f"The Lua engine, dmlab2d, did not load ({error}). Run: pip install dmlab2d"
        ) from error
