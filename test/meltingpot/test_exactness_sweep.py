"""All 49 substrates on the native engine, against the reference and against release 0.1.0.

A game that fixtures/sweeps lacks is recorded first. One that has passed is skipped until the code
changes, so a run that was stopped goes on from there.
"""

import hashlib
import io
import os
import subprocess
import sys
import tarfile

import pytest
import recordings
from paths import FIXTURES, PROJECT, SUPPORT

from torchrl_envs_ext.meltingpot import catalogue

pytestmark = [pytest.mark.sweep, pytest.mark.timeout(3600)]

RELEASE = "f3adb16"


@pytest.fixture(scope="module")
def code():
    """A hash of all that the results depend on."""
    folders = PROJECT / "torchrl_envs_ext", SUPPORT, FIXTURES / "sweeps", PROJECT / "requirements"
    files = sorted(p for f in folders for p in f.rglob("*") if p.is_file() and p.suffix != ".pyc")
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


@pytest.fixture
def check(code, request):
    key = f"sweeps/{request.node.name}"
    if request.config.cache.get(key, None) == code:
        pytest.skip("has passed on this code; --cache-clear plays it again")

    def check(source, game, frames):
        recordings.check(source, game, frames)
        request.config.cache.set(key, code)

    return check


def record_release(name, folder):
    command = ["git", "archive", RELEASE, "torchrl_envs_ext"]
    archive = subprocess.check_output(command, cwd=PROJECT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    command = [sys.executable, SUPPORT / "recordings.py", name]
    subprocess.run(command, check=True, env={**os.environ, "PYTHONPATH": str(folder)})


@pytest.mark.parametrize("seed", recordings.SEEDS)
@pytest.mark.parametrize("name", catalogue.substrates())
def test_whole_episodes_equal_the_reference(name, seed, check):
    game = f"{name}-{seed}"
    if game not in recordings.load("reference"):
        recordings.record("reference", game, recordings.reference_frames(name, seed))
    check("reference", game, recordings.native_frames(name, seed))


@pytest.mark.parametrize("name", catalogue.substrates())
def test_long_play_equals_the_release(name, check, tmp_path):
    if name not in recordings.load("release"):
        record_release(name, tmp_path)
    depth = recordings.RECORDED_DEPTHS.get(name)
    check("release", name, recordings.long_frames(name, engine="native", tile_depth=depth))
