"""All 49 substrates on the native engine, against the reference and against release 0.1.0.

The slow side is recorded once, into build/recordings, so a run that was stopped goes on from there.
"""

import io
import os
import subprocess
import sys
import tarfile

import pytest
import recordings
from filelock import FileLock
from paths import PROJECT, SUPPORT

from torchrl_envs_ext.meltingpot import catalogue

pytestmark = [pytest.mark.sweep, pytest.mark.timeout(3600)]

RELEASE = "f3adb16"
RECORDINGS = PROJECT / "build" / "recordings"


@pytest.fixture(scope="module")
def release():
    """A folder with the release's package."""
    folder = PROJECT / "build" / RELEASE
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "whole").exists():
            command = ["git", "archive", RELEASE, "torchrl_envs_ext"]
            git = subprocess.run(command, cwd=PROJECT, capture_output=True)
            if git.returncode:
                pytest.skip(f"needs a clone with the commit {RELEASE}")
            with tarfile.open(fileobj=io.BytesIO(git.stdout)) as archive:
                archive.extractall(folder, filter="data")
            (folder / "whole").touch()
    return folder


@pytest.mark.parametrize("seed", recordings.SEEDS)
@pytest.mark.parametrize("name", catalogue.substrates())
def test_whole_episodes_equal_the_reference(name, seed):
    path = RECORDINGS / "reference" / f"{name}-{seed}.npz"
    if not path.exists():
        recordings.save(path, recordings.record_reference(name, seed))
    recordings.check(path, name, recordings.digests_like_stock, seed=seed)


@pytest.mark.parametrize("name", catalogue.substrates())
def test_long_play_equals_the_release(name, release):
    path = RECORDINGS / "release" / f"{name}.npz"
    if not path.exists():
        command = [sys.executable, SUPPORT / "recordings.py", path, name]
        subprocess.run(command, check=True, env={**os.environ, "PYTHONPATH": str(release)})
    recordings.check(path, name, recordings.digests_of_every_key, **recordings.RELEASE_OPTIONS)
