"""`torchrl-envs fetch`."""

from __future__ import annotations

import argparse
from pathlib import Path

from torchrl_envs_ext.meltingpot.bots import models
from torchrl_envs_ext.meltingpot.stock import source


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--source",
        type=Path,
        metavar="FILE",
        help=f"unpack this dm_meltingpot-{source.PINNED_VERSION}.tar.gz, and download nothing",
    )
    parser.add_argument(
        "--bots",
        nargs="?",
        const="",
        metavar="FROM",
        help="get the scenarios' bots: from DeepMind, or from this archive, folder or URL",
    )


def run(args: argparse.Namespace) -> None:
    if args.source or args.bots is None:
        # Even beside an installed dm-meltingpot: the cache may be meant for other machines.
        print(f"Melting Pot {source.PINNED_VERSION} is in {source.fetch(args.source)}")
    if args.bots is not None:
        folder = models.fetch(args.bots or None)
        found, wanted = len(models.models_in(folder)), len(models.all_models())
        print(f"{found} of the {wanted} saved models of the bots are in {folder}")
