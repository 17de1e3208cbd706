"""Collects Melting Pot frames on several machines, with TorchRL's RayCollector.

    pip install ".[ray]"
    python examples/ray_collector.py                   # a Ray of its own, on this machine
    python examples/ray_collector.py --address auto    # the cluster that this machine is in

Each Ray actor holds one batched env, whose workers use that machine's cores.
Every machine needs this package installed.
"""

import argparse
import functools
import os

import ray
import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors.distributed import RayCollector

from torchrl_envs_ext import MeltingpotEnv


class Policy(torch.nn.Module):
    """Samples each player's action from the mean colour of its view."""

    def __init__(self, actions):
        super().__init__()
        self.head = torch.nn.Linear(3, actions)

    def forward(self, pixels):
        colour = pixels.float().mean((-3, -2)) / 255
        return torch.distributions.Categorical(logits=self.head(colour)).sample()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--substrate", default="commons_harvest__open")
    parser.add_argument("--address", default="local", help="of the Ray cluster")
    parser.add_argument("--collectors", type=int, default=2, help="Ray actors")
    parser.add_argument("--envs", type=int, default=2, help="games per actor")
    parser.add_argument("--workers", type=int, default=1, help="cores per actor")
    parser.add_argument("--steps", type=int, default=50, help="per game and batch")
    parser.add_argument("--batches", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", help="saves the last batch here, with torch.save")
    args = parser.parse_args()

    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if args.address == "local":
        ray.init("local", num_cpus=args.collectors * args.workers, include_dashboard=False)
    else:
        ray.init(args.address)

    make_env = functools.partial(MeltingpotEnv, args.substrate, world_rgb=False)
    probe = make_env()
    policy = TensorDictModule(
        Policy(len(probe.action_names)), [("agents", "observation", "RGB")], [("agents", "action")]
    )
    probe.close()

    # A collector resets its env as it starts, so each env is seeded when it is built.
    batched = {"num_envs": args.envs, "num_workers": args.workers, "on_worker_failure": "restart"}
    frames = args.collectors * args.envs * args.steps
    collector = RayCollector(
        [
            functools.partial(make_env, seed=args.seed + i, **batched)
            for i in range(args.collectors)
        ],
        policy,
        frames_per_batch=frames,
        total_frames=frames * args.batches,
        sync=True,
        remote_configs={"num_cpus": args.workers},
    )
    try:
        for batch in collector:
            reward = batch["next", "agents", "reward"].sum().item()
            print(f"{batch.numel()} frames, shape {tuple(batch.shape)}, total reward {reward:g}")
            # A learner would take its gradient steps here.
            collector.update_policy_weights_()
        if args.out:
            torch.save(batch.to_dict(), args.out)
    finally:
        collector.shutdown()
        ray.shutdown()


if __name__ == "__main__":
    main()
