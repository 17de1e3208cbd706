"""Compiles a file of rules into the cache, once for each content, and loads the library."""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import hashlib
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from torchrl_envs_ext import _cache
from torchrl_envs_ext.meltingpot.rules.compiler import FLAGS, compiler

INCLUDE = Path(__file__).with_name("include")
_FLAGS = [*FLAGS, "-O2", "-fPIC", "-shared", "-fvisibility=hidden", "-Werror=return-type"]
_INCLUDED = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*"([^"]+)"', re.MULTILINE)


class CompileError(ValueError):
    """Its text has the compiler's own lines."""


@dataclasses.dataclass(frozen=True)
class Rules:
    """A compiled file of rules.

    Attributes:
        digest: Of the file and those that it includes. It is the same on every machine.
    """

    digest: str
    library: Path
    source: Path = dataclasses.field(compare=False)

    @property
    def address(self) -> int:
        """That of its list of components, in this process."""
        return _load(self.library, self.source)


def compile_rules(given: object) -> Rules:
    if not isinstance(given, str | os.PathLike):
        raise ValueError(f"rules must be the path of a C++ file, got {given!r:.60}.")
    source = Path(given).expanduser()
    if not source.is_file():
        raise FileNotFoundError(f"There is no file of rules {source.absolute()}. Check the path.")
    digest = _digest(_with_includes(source))
    build = f"{digest} {_headers_digest()} {_FLAGS} {sys.platform} {platform.machine()}"

    def make(folder: Path) -> Path:
        strict = ["-Wl,--no-undefined"] if sys.platform == "linux" else []
        command = [*compiler(), *_FLAGS, *strict, f"-I{INCLUDE}", "-o", f"{folder}/rules.so"]
        path = f"./{source}" if str(source).startswith("-") else str(source)
        done = subprocess.run(
            [*command, "-x", "c++", path], capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            raise CompileError(f"{source} does not compile:\n{done.stderr.strip()}")
        if _digest(_with_includes(source)) != digest:
            raise ValueError(f"{source} changed while it was being compiled. Try again.")
        return folder

    name = f"rules/{hashlib.sha256(build.encode()).hexdigest()[:32]}"
    folder = _cache.provide(name, make, lambda found: (found / "rules.so").is_file())
    return Rules(digest, folder / "rules.so", source)


def _with_includes(source: Path) -> list[Path]:
    """Returns a file, and those beside it that it includes with quotes, however indirectly."""
    files = [source.resolve()]
    for file in files:  # It grows meanwhile.
        for name in _INCLUDED.findall(_content(file)):
            other = (file.parent / os.fsdecode(name)).resolve()
            if other.is_file() and other not in files:
                files.append(other)
    return files


def _content(file: Path) -> bytes:
    """A checkout on another system has the same rules."""
    return file.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")


def _digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"\0".join(map(_content, files))).hexdigest()


@functools.cache
def _headers_digest() -> str:
    return _digest(sorted(INCLUDE.resolve().rglob("*.h")))


@functools.cache
def _load(library: Path, source: Path) -> int:
    """ctypes never unloads a library, so games may point into it."""
    try:
        listed = ctypes.CDLL(str(library)).torchrl_envs_rule_types
    except AttributeError:
        raise ValueError(
            f"{source} registers nothing. End it with REGISTER_RULES(YourComponent, ...);"
        ) from None
    except OSError as error:
        raise OSError(
            f"Cannot load the compiled rules ({error}). Delete {library.parent}."
        ) from error
    listed.restype = ctypes.c_void_p
    return listed()
