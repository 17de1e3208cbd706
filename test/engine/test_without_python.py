"""The engine as a program of its own: under sanitizers, and with other compilers and processors."""

import functools
import os
import runpy
import shutil
import subprocess

import pytest
import scripts
from filelock import FileLock
from paths import PROJECT
from samples import LEVELS

from torchrl_envs_ext.meltingpot import catalogue

pytestmark = [pytest.mark.sweep, pytest.mark.timeout(3600)]

_CHECKED = ["-O1", "-g1", "-D_GLIBCXX_ASSERTIONS", "-fno-sanitize-recover=all"]
BUILDS = {
    "address": ["g++", *_CHECKED, "-fsanitize=address,undefined,float-cast-overflow"],
    "thread": ["g++", *_CHECKED, "-fsanitize=thread"],
    "clang": ["clang++", "-O2"],
    "aarch64": ["aarch64-linux-gnu-g++", "-O2", "-static"],
}
# The thread sanitizer of older compilers cannot cope with a kernel's random addresses.
LAUNCHERS = {"aarch64": ["qemu-aarch64"], "thread": ["setarch", "-R"]}
FUZZED = int(os.environ.get("FUZZ_CASES", "60"))


@functools.cache
def program(build):
    launcher = LAUNCHERS.get(build, [])
    for tool in (BUILDS[build][0], *launcher[:1]):
        if not shutil.which(tool):
            pytest.skip(f"needs {tool}")
    toolchain = runpy.run_path(str(PROJECT / "engine/toolchain.py"))
    toolchain["OBJECTS"].mkdir(parents=True, exist_ok=True)
    with FileLock(toolchain["OBJECTS"] / f"{build}.lock"):
        return [*launcher, toolchain["build_tests"](BUILDS[build], build)]


def run(build, *arguments, **variables):
    command, variables = [*program(build), *map(str, arguments)], {**os.environ, **variables}
    done = subprocess.run(command, capture_output=True, text=True, env=variables, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr[-5000:]
    return done.stdout


@pytest.mark.parametrize("name", catalogue.substrates())
@pytest.mark.parametrize(
    "build",
    [
        pytest.param("address", marks=pytest.mark.sanitize),
        pytest.param("thread", marks=pytest.mark.sanitize),
        "clang",
        "aarch64",
    ],
)
def test_every_build_plays_the_recorded_episodes(build, name, tmp_path):
    output = run(build, "play", scripts.write(name, tmp_path / name))
    assert ("neon" in output) == (build == "aarch64" or os.uname().machine != "x86_64")


@pytest.mark.sanitize
def test_so_does_the_portable_code(tmp_path):
    script = scripts.write("chemistry__two_metabolic_cycles", tmp_path / "script")
    assert "portable" in run("address", "play", script, TORCHRL_ENVS_VECTORS="portable")


@pytest.mark.sanitize
def test_a_wrong_digest_is_noticed(tmp_path):
    script = scripts.write("coins", tmp_path / "script")
    script.write_text(script.read_text().replace(str(scripts.recorded()["coins"]["digest"]), "1"))
    with pytest.raises(AssertionError, match="not the reference's"):
        run("address", "play", script)


@pytest.mark.sanitize
@pytest.mark.parametrize("name", LEVELS)
def test_damaged_settings_give_a_game_or_a_refusal(name, tmp_path):
    output = run("address", "fuzz", scripts.write(name, tmp_path / name), 0, FUZZED)
    assert 0 < int(output.removeprefix("played:")) < FUZZED
