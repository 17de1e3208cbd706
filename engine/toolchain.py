"""Compiles the engine. Only files that changed, or whose headers did, are compiled again.

setup.py, the Makefile and the tests of other builds all use this.
"""

import argparse
import hashlib
import os
import runpy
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
LEVELS = sorted((ENGINE / "levels").rglob("*.cc"))
FOUND = runpy.run_path(str(ENGINE.parent / "torchrl_envs_ext/meltingpot/rules/compiler.py"))
FLAGS = [*FOUND["FLAGS"], "-pthread", "-Wall", "-Wextra", f"-I{ENGINE}"]
compiler, system_compiler = FOUND["compiler"], FOUND["system_compiler"]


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


def _link(command: Sequence[str], objects: Sequence[Path], target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    linked = target.with_suffix(".new")  # A running program may have the old one open.
    subprocess.run([*command, *objects, "-o", linked], check=True)
    linked.replace(target)


def _binding_includes() -> list[str]:
    import nanobind

    robin_map = Path(nanobind.include_dir()).with_name("ext") / "robin_map/include"
    return [nanobind.include_dir(), str(robin_map), sysconfig.get_path("include")]


def build_extension(target: Path, rules_flags: Sequence[str] = ()) -> None:
    """`rules_flags` are further flags for the levels and for linking."""
    import nanobind

    command = [*compiler(), *FLAGS, "-O2", "-DNDEBUG", "-fPIC", "-fvisibility=hidden"]
    command += shlex.split(os.environ.get("CXXFLAGS", ""))
    bindings = [*(ENGINE / "bindings").glob("*.cc"), Path(nanobind.source_dir(), "nb_combined.cpp")]
    version = f"{nanobind.__version__} {sysconfig.get_config_var('EXT_SUFFIX')}"
    objects = compile_all([*command, *rules_flags], LEVELS)
    objects += compile_all(command, [file for file in sources() if file not in LEVELS])
    objects += compile_all(
        [*command, "-fno-strict-aliasing"], sorted(bindings), _binding_includes(), version
    )
    unresolved = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    _link([*command, *rules_flags, "-shared", *unresolved], objects, target)


def build_tests(compiler_and_flags: Sequence[str], name: str) -> Path:
    """Returns the program in engine/test."""
    command, target = [*compiler_and_flags, *FLAGS], OBJECTS / f"test-{name}"
    _link(command, compile_all(command, sources("test")), target)
    return target


def check_cuda() -> None:
    """Compiles every level's rules for a GPU. A call to host code is an error."""
    nvcc = os.environ.get("NVCC") or shutil.which("nvcc")
    if nvcc is None:
        sys.exit("This needs nvcc, but no GPU. One way: conda install -c conda-forge cuda-nvcc")
    command = [
        nvcc,
        "-x",
        "cu",
        "-std=c++20",
        "--fmad=false",
        "--Werror=all-warnings",
        f"-I{ENGINE}",
    ]
    command += ["-Xcicc", "-O0", "-Xptxas", "-O0"]  # Optimising takes minutes, and checks nothing.
    compile_all(command, LEVELS)
    print(f"The rules in {len(LEVELS)} files compile for CUDA.")


def check_with_clang_tidy() -> None:
    system = [flag for path in _binding_includes() for flag in ("-isystem", path)]

    def passes(file: Path) -> bool:
        command = ["clang-tidy", "--quiet", str(file), "--", *FLAGS, *system]
        checked = subprocess.run(command, capture_output=True, text=True)
        print(checked.stdout, end="", flush=True)
        return checked.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        if not all(list(threads.map(passes, sources("bindings", "test")))):
            sys.exit("clang-tidy found faults.")


def build_in_place() -> None:
    module = f"_engine{sysconfig.get_config_var('EXT_SUFFIX')}"
    build_extension(ENGINE.parent / "torchrl_envs_ext" / module)


if __name__ == "__main__":
    jobs = {"build": build_in_place, "cuda": check_cuda, "tidy": check_with_clang_tidy}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", nargs="?", choices=jobs, default="build")
    jobs[parser.parse_args().job]()
