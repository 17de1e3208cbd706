"""`torchrl-envs new`."""

from __future__ import annotations

import argparse
import shlex
from importlib import resources
from pathlib import Path

from torchrl_envs_ext._files import write_whole


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")


def run(args: argparse.Namespace) -> None:
    folder = args.folder
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(f"{folder} exists, and is no empty folder. Choose another name.")
    folder.mkdir(parents=True, exist_ok=True)
    template = resources.files("torchrl_envs_ext.meltingpot.folders") / "template"
    for file in sorted(template.iterdir(), key=str):
        if file.is_file():
            write_whole(folder / file.name, file.read_bytes())
            print(folder / file.name)
    path = str(folder) if folder.is_absolute() else f"./{folder}"
    print(f"Next: torchrl-envs rollout {shlex.quote(path)} --video game.gif")
