"""Writes gallery.md and its pictures: a few seconds of random play on every substrate."""

import argparse
import contextlib
import itertools
from pathlib import Path

import torch
from tqdm import tqdm

from torchrl_envs_ext import MeltingpotEnv, write_video

FRAMES, COLUMNS = 16, 3
HEAD = """# Gallery

The {count} Melting Pot substrates, with their default roles: {frames} frames of random play from
seed 0. Under each are its numbers of players and actions, and the names of its
[event counts](watching.md#events).

`python docs/make_gallery.py` writes this page and its pictures.

"""


def film(name, folder):
    """Writes a substrate's picture, and returns its cell of the table."""
    torch.manual_seed(0)
    with contextlib.closing(MeltingpotEnv(name, seed=0, events=True, prefetch=False)) as env:
        rollout = env.rollout(FRAMES)
        sizes = f"{len(env.agent_names)} players, {len(env.action_names)} actions"
    picture = f"images/gallery/{name}.gif"
    write_video(folder / picture, rollout["RGB"], fps=5)
    events = ", ".join(sorted(rollout["agents"].get("events", {}).keys())) or "no events"
    title = name.replace("__", "__<wbr>").replace("_", r"\_")
    image = f'<img src="{picture}" alt="{name}" width="220">'
    return f"{image}<br>**{title}**<br>{sizes}<br><sub>{events}</sub>"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("substrates", nargs="*", help="default: all")
    parser.add_argument("--folder", type=Path, default=Path(__file__).parent)
    args = parser.parse_args()
    names = args.substrates or MeltingpotEnv.available_envs
    cells = iter([film(name, args.folder) for name in tqdm(names, disable=None)])
    rows = [[""] * COLUMNS, ["---"] * COLUMNS]
    rows += itertools.zip_longest(*[cells] * COLUMNS, fillvalue="")
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    (args.folder / "gallery.md").write_text(HEAD.format(count=len(names), frames=FRAMES) + table)


if __name__ == "__main__":
    main()
