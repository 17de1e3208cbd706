"""Compiles the engine. Only files that changed, or whose headers did, are compiled again.

setup.py uses this for the extension, and the Makefile for the sanitizers and CUDA.
"""

import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ENGINE = Path(__file__).resolve().parent
OBJECTS = ENGINE.parent / "build" / "engine"
# Rewards are doubles, and a fused multiply-add would round them differently.
FLAGS = ["-std=c++20", "-ffp-contract=off", "-pthread", "-Wall", "-Wextra", f"-I{ENGINE}"]


def system_compiler() -> list[str] | None:
    """Returns the command in $CXX, or else the first C++ compiler on the path."""
    if chosen := os.environ.get("CXX"):
        return shlex.split(chosen)
    return next(([path] for path in map(shutil.which, ("c++", "g++", "clang++")) if path), None)


def compiler() -> list[str]:
    if found := system_compiler():
        return found
    if importlib.util.find_spec("ziglang") is None:
        sys.exit("The engine needs a C++20 compiler. Install one, or run: pip install ziglang")
    return [sys.executable, "-m", "ziglang", "c++", "-mcpu=baseline"]


def sources(*folders: str) -> list[Path]:
    """Returns the engine's sources, with those of the named optional folders."""
    left_out = {"bindings", "test"} - set(folders)
    return sorted(p for p in ENGINE.rglob("*.cc") if p.relative_to(ENGINE).parts[0] not in left_out)


def _is_stale(target: Path) -> bool:
    try:
        built = target.stat().st_mtime
        inputs = shlex.split(target.with_suffix(".d").read_text().replace("\\\n", " "))[1:]
        return any(
            Path(p).stat().st_mtime > built for p in inputs if Path(p).is_relative_to(ENGINE)
        )
    except FileNotFoundError:
        return True


def compile_all(
    command: Sequence[str], files: Sequence[Path], includes: Sequence[str] = (), version: str = ""
) -> list[Path]:
    """Returns the files' objects. `version` stands for the headers in `includes`."""
    folder = OBJECTS / hashlib.sha256(repr([*command, version]).encode()).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)

    def build(file: Path) -> Path:
        target = folder / f"{file.parent.name}-{file.stem}.o"
        if _is_stale(target):
            print(f"compiling {file.parent.name}/{file.name}", flush=True)
            target.unlink(missing_ok=True)
            system = [flag for path in includes for flag in ("-isystem", path)]
            notes = ["-MMD", "-MF", target.with_suffix(".d")]
            subprocess.run([*command, *system, *notes, "-c", file, "-o", target], check=True)
        return target

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return list(threads.map(build, files))


def build_extension(target: Path) -> None:
    import nanobind

    command = [*compiler(), *FLAGS, "-O2", "-DNDEBUG", "-fPIC", "-fvisibility=hidden"]
    command += shlex.split(os.environ.get("CXXFLAGS", ""))
    home = Path(nanobind.include_dir()).parent
    includes = [home / "include", home / "ext/robin_map/include", sysconfig.get_path("include")]
    bindings = [*sorted((ENGINE / "bindings").glob("*.cc")), home / "src/nb_combined.cpp"]
    version = f"{nanobind.__version__} {sysconfig.get_config_var('EXT_SUFFIX')}"
    objects = compile_all(command, sources()) + compile_all(
        [*command, "-fno-strict-aliasing"], bindings, list(map(str, includes)), version
    )
    unresolved = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    target.parent.mkdir(parents=True, exist_ok=True)
    linked = target.with_suffix(".new")  # A running program may have the old one open.
    subprocess.run([*command, "-shared", *unresolved, *objects, "-o", linked], check=True)
    linked.replace(target)


if __name__ == "__main__":
    module = f"_engine{sysconfig.get_config_var('EXT_SUFFIX')}"
    build_extension(ENGINE.parent / "torchrl_envs_ext/meltingpot/native" / module)
