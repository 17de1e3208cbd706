"""Installs stock dm-meltingpot, without its bots or its dependencies, for tests and benchmarks.

The stock build downloads the bots' models from a bucket, unless their archive already lies in
the source tree. This puts an empty one there. pip caches no wheel built from a local folder,
so a later `pip install dm-meltingpot` still gets the real thing.
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from torchrl_envs_ext.meltingpot.stock import source

ASSETS = "assets/meltingpot-assets-2.3.0.tar.gz"


def main() -> None:
    if source.installed() and source.version() == source.PINNED_VERSION:
        return  # It may have its bots: leave it.
    with tempfile.TemporaryDirectory() as scratch:
        tree = shutil.copytree(source.fetch(), Path(scratch, "source"))
        archive = tree / ASSETS
        archive.parent.mkdir()
        with tarfile.open(archive, "w:gz") as tar:
            tar.add(archive.parent, "assets", recursive=False)
        subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", tree], check=True)


if __name__ == "__main__":
    main()
