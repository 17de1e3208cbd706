"""`torchrl-envs fetch`."""

from __future__ import annotations

import argparse
from pathlib import Path

from torchrl_envs_ext.meltingpot import source


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--source",
        type=Path,
        metavar="FILE",
        help=f"unpack this dm_meltingpot-{source.PINNED_VERSION}.tar.gz, and download nothing",
    )


def run(args: argparse.Namespace) -> None:
    # Even beside an installed dm-meltingpot: the cache may be meant for other machines.
    print(f"Melting Pot {source.PINNED_VERSION} is in {source.fetch(args.source)}")
