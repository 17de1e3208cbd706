"""A replay buffer of a million steps that stores tiles and draws pictures on sampling.

python examples/tile_replay_buffer.py --steps 1000000
"""

import argparse

import torch
from torchrl.data import LazyTensorStorage, TensorDictReplayBuffer
from tqdm import tqdm

from torchrl_envs_ext import Collector, MeltingpotEnv, RenderTiles


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--substrate", default="commons_harvest__open")
    parser.add_argument("--capacity", type=int, default=1_000_000)
    parser.add_argument("--steps", type=int, default=4_000, help="how many to collect")
    parser.add_argument("--envs", type=int, default=4)
    args = parser.parse_args()

    # The world view is left out: players never see it.
    env = MeltingpotEnv(
        args.substrate, observations="tiles", world_rgb=False, num_envs=args.envs, seed=0
    )
    storage = LazyTensorStorage(args.capacity)
    buffer = TensorDictReplayBuffer(
        storage=storage,
        transform=RenderTiles(env.tile_renderer(), channels_first=True, dtype=torch.float32),
        batch_size=32,
    )

    collector = Collector(env, frames_per_batch=50 * args.envs, total_frames=args.steps)
    for steps in tqdm(collector, total=len(collector), unit="batch", disable=None):
        buffer.extend(steps.reshape(-1))
    collector.shutdown()

    step_bytes = sum(leaf.nbytes for leaf in storage[0].values(True, True))
    print(f"{len(buffer):,} steps stored, at {step_bytes:,} bytes each")
    print(f"{args.capacity:,} steps take {step_bytes * args.capacity / 1e9:.2f} GB")
    pictures = buffer.sample()["next", "agents", "observation", "RGB"]
    print(f"A sample's pictures: {tuple(pictures.shape)}, {pictures.dtype}")


if __name__ == "__main__":
    main()
