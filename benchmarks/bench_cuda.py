"""Measures all that this package does on a GPU, each beside a peer or a floor.

`--device cpu` only shows that the script runs.
"""

import argparse
import functools
import statistics

import torch
import torchrl.collectors
from timing import PANEL, in_collector, seconds_each, table

from torchrl_envs_ext import Collector, MeltingpotEnv

TILES = "agents", "observation", "TILES"


def micros(call, device):
    def finish():
        call()
        torch.get_device_module(device).synchronize()

    finish()
    return 1e6 * statistics.median(seconds_each(finish, 1) for _ in range(9))


def graphed(call, device):
    if device.type != "cuda":
        return call
    with torch.cuda.stream(torch.cuda.Stream()):
        call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return graph.replay


def uploads(name, args):
    """One frame's pixels: drawn on the host and uploaded, or drawn on the device from codes."""
    make = functools.partial(MeltingpotEnv, name, seed=0, num_envs=args.envs)
    with make() as host, make(device=args.device) as remote:
        host.reset(), remote.reset()
        pixels = micros(lambda: host.observe().to(args.device), args.device)
        codes = micros(remote.observe, args.device)
    return f"{pixels:.0f}", f"{codes:.0f}", pixels / codes


def drawing(name, args):
    """Every player's view from tiles, against a copy of the result."""
    options = {"num_envs": args.envs, "observations": "tiles", "device": args.device}
    with MeltingpotEnv(name, seed=0, **options) as env:
        renderer, tiles = env.tile_renderer(), env.rollout(8)[TILES][:, -1].contiguous()
    draw = functools.partial(renderer, tiles)
    compiled = torch.compile(renderer, fullgraph=True, disable=args.device.type != "cuda")
    torch.compiler.reset()
    copy = micros(draw().clone, args.device)
    ways = draw, graphed(draw, args.device), lambda: compiled(tiles)
    return f"{copy:.0f}", *(micros(way, args.device) / copy for way in ways)


def collecting(name, args):
    """An env-step with the batch on the device."""
    cells = []
    for observations in "rgb", "tiles":
        options = {"num_envs": args.envs, "observations": observations, "device": args.device}
        with MeltingpotEnv(name, seed=0, **options) as env:
            theirs, ours = (
                in_collector(kind, env, 200, length=20)
                for kind in (torchrl.collectors.Collector, Collector)
            )
        cells += [f"{ours * 1e6:.1f}", theirs / ours]
    return cells


TABLES = {
    uploads: ["Pixels (µs)", "Codes (µs)", "Faster by"],
    drawing: ["A copy (µs)", "Eager takes", "A CUDA graph takes", "Compiled takes"],
    collecting: ["Pixels (µs)", "Against TorchRL's", "Tiles (µs)", "Against TorchRL's"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--names", nargs="+", default=PANEL)
    parser.add_argument("--envs", type=int, default=64)
    parser.add_argument("--device", type=torch.device, default="cuda")
    args = parser.parse_args()
    if args.device.type == "cuda":
        if not torch.cuda.is_available():
            parser.error("torch sees no GPU")
        print(torch.cuda.get_device_name(args.device))
    torch.set_num_threads(1)
    for measure, header in TABLES.items():
        print(f"\n{measure.__doc__}")
        with table("Substrate", *header) as row:
            for name in args.names:
                row(name, *measure(name, args))


if __name__ == "__main__":
    main()
