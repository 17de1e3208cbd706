"""`torchrl-envs doctor`. It downloads nothing, and works when torch is broken.

The extras that it reports are those of pyproject.toml, read from the installed metadata.
"""

from __future__ import annotations

import argparse
import importlib.util
import platform
import subprocess
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from typing import NamedTuple

from packaging.requirements import Requirement

from torchrl_envs_ext import __version__, _cache, _checks
from torchrl_envs_ext.meltingpot.stock import checked, source
from torchrl_envs_ext.pool.cores import usable_cores

_PROBE = """
import torch, torchrl, tensordict
print(f"torch {torch.__version__}, torchrl {torchrl.__version__},",
      f"tensordict {tensordict.__version__}, CUDA devices: {torch.cuda.device_count()}")
"""


class _Finding(NamedTuple):
    state: str
    """One of ok, absent (but optional) and PROBLEM, which makes the exit status 1."""
    subject: str
    detail: str


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> int:
    python = f"{platform.python_implementation()} {platform.python_version()}"
    machine = f"{platform.system()} {platform.machine()}, {usable_cores()} usable cores"
    print(f"torchrl_envs_ext {__version__} on {python}, {machine}")
    print(f"cache: {_cache.cache_dir()} (downloads are {'off' if _cache.offline() else 'on'})\n")
    findings = [_torch(), _native_engine(), _lua_engine(), _games(), *_bots()]
    findings += _packages()
    width = max(len(finding.subject) for finding in findings)
    for state, subject, detail in findings:
        print(f"{state:7}  {subject:{width}}  {detail}")
    return int(any(finding.state == "PROBLEM" for finding in findings))


def _torch() -> _Finding:
    # In a child, since mismatched binaries can crash the process that imports them.
    probe = subprocess.run([sys.executable, "-P", "-c", _PROBE], capture_output=True, text=True)
    if probe.returncode == 0:
        return _Finding("ok", "TorchRL", probe.stdout.splitlines()[-1])
    reason = (probe.stderr.splitlines() or [f"exit status {probe.returncode}"])[-1]
    fix = "pip install --upgrade torch tensordict torchrl"
    return _Finding("PROBLEM", "TorchRL", f"does not import ({reason}). Run: {fix}")


def _native_engine() -> _Finding:
    subject = "Native engine"
    try:
        from torchrl_envs_ext import _engine
    except ImportError as error:
        return _Finding(
            "PROBLEM", subject, f"does not load ({error}). Run: {_checks.install_command()}"
        )
    facts = f"{len(_engine.levels())} levels, {_engine.vector_instructions()} instructions"
    if root := source.installed() or source.cached():
        scripts = root.glob("meltingpot/lua/levels/*/init.lua")
        if reasons := sorted({r for script in scripts if (r := checked.difference(root, script))}):
            return _Finding("ok", subject, f"{facts}; some run on Lua, since {'; '.join(reasons)}")
    return _Finding("ok", subject, facts)


def _lua_engine() -> _Finding:
    try:
        source.require_engine()
    except ImportError as error:
        state = "PROBLEM" if source.dmlab2d_folder() else "absent"
        return _Finding(state, "Lua engine", f"needed only for forks and own levels. {error}")
    return _Finding("ok", "Lua engine", "dmlab2d loads")


def _games() -> _Finding:
    subject = "Melting Pot games"
    if folder := source.installed() or source.cached():
        return _Finding("ok", subject, f"{source.version()} in {folder}")
    if _cache.offline():
        fix = f"Run, without {_cache.OFFLINE_VARIABLE}: torchrl-envs fetch"
        return _Finding("PROBLEM", subject, f"not fetched, and downloads are off. {fix}")
    return _Finding("absent", subject, "fetched on first use. Or run: torchrl-envs fetch")


def _bots() -> Iterator[_Finding]:
    """Says how the fetched models run, with a line for each that the kernel does not run."""
    if not (source.installed() or source.cached()):
        return  # Their list is among the games.
    try:
        from torchrl_envs_ext.meltingpot.bots import models, puppeteers
        from torchrl_envs_ext.meltingpot.bots.catalogue import bot_configs
        from torchrl_envs_ext.meltingpot.bots.saved_models.conversion import examine

        folders = {models.model_of(bot): models.locate(bot) for bot in bot_configs()}
        found = {model: folder for model, folder in sorted(folders.items()) if folder}
        others = []
        for model, folder in found.items():
            try:
                if obstacle := examine(folder).obstacle:
                    others.append(_on_tensorflow(f"{model} runs in TensorFlow, since {obstacle}"))
            except OSError as error:
                others.append(_Finding("PROBLEM", "Bot", str(error)))
    except ImportError as error:
        yield _Finding(
            "PROBLEM", "Bots", f"cannot be read ({error}). Run: {_checks.install_command()}"
        )
        return
    on_kernel = len(found) - len(others)
    facts = f"{len(found)} of {len(folders)} models, of which {on_kernel} run on the kernel"
    if len(found) == len(folders):
        yield _Finding("ok", "Bots", facts)
    else:
        yield _Finding("absent", "Bots", f"{facts}. For the others, run: {models.COMMAND}")
    yield from others
    for bot in filter(models.locate, bot_configs()):
        if not puppeteers.is_batched(bot):
            yield _Finding("ok", "Bot", f"{bot}'s puppeteer runs as {puppeteers.way_of(bot)}")


def _on_tensorflow(fact: str) -> _Finding:
    if importlib.util.find_spec("tensorflow"):
        return _Finding("ok", "Bot", fact)
    return _Finding("absent", "Bot", f"{fact}. Run: {_checks.install_command('bots')}")


def _packages() -> Iterator[_Finding]:
    try:
        package = metadata.distribution("torchrl_envs_ext")
    except metadata.PackageNotFoundError:
        yield _Finding("PROBLEM", "package", f"not installed. Run: {_checks.install_command()}")
        return
    declared = [Requirement(line) for line in package.requires or ()]
    # dmlab2d is installed by default, but stock games do without it.
    declared = [need for need in declared if need.name != "dmlab2d"]
    required = _needed(declared, "")
    if faults := _faults(required):
        yield _Finding("PROBLEM", "dependencies", f"{faults}. Run: {_checks.install_command()}")
    else:
        yield _Finding("ok", "dependencies", f"all {len(required)} are installed and in range")
    for extra in package.metadata.get_all("Provides-Extra") or ():
        added = [need for need in _needed(declared, extra) if need not in required]
        if faults := _faults(added):
            fix = _checks.install_command(extra)
            yield _Finding("absent", f"extra [{extra}]", f"{faults}. Run: {fix}")
        else:
            versions = (f"{need.name} {metadata.version(need.name)}" for need in added)
            yield _Finding("ok", f"extra [{extra}]", ", ".join(versions))


def _needed(declared: Iterable[Requirement], extra: str) -> list[Requirement]:
    return [r for r in declared if r.marker is None or r.marker.evaluate({"extra": extra})]


def _faults(requirements: Iterable[Requirement]) -> str:
    missing, faults = [], []
    for need in requirements:
        try:
            version = metadata.version(need.name)
        except metadata.PackageNotFoundError:
            missing.append(need.name)
        else:
            if not need.specifier.contains(version, prereleases=True):
                faults.append(f"{need.name} is {version}, not {need.specifier}")
    if missing:
        faults.append(f"missing {', '.join(missing)}")
    return "; ".join(faults)
