"""Does a tax on the last apples, paid back to all, save the commons?

Selfish learners strip commons_harvest__open, where an apple grows back only beside others. Here a
harvest that leaves few apples near is taxed, and the revenue is shared evenly, so the tax moves
reward between players and adds none.
"""

import argparse
from pathlib import Path

import torch
from torchrl.envs import Transform

from torchrl_envs_ext import compare, evaluate, train

GAME = "commons_harvest__open"
REACH, FEWEST_LEFT, TAX = 2, 3, 2.0


class HarvestTax(Transform):
    def _step(self, data, following):
        harvest = following["agents", "reward"]
        if not harvest.any():
            return following
        env = self.parent
        apples, players = env.objects("apple"), env.objects("avatar")
        is_grown = apples["state"] == env.object_states["apple"].index("apple")
        offsets = players["position"].unsqueeze(-2) - apples["position"].unsqueeze(-3)
        is_near = offsets.square().sum(-1) <= REACH**2
        left = (is_near & is_grown.unsqueeze(-2)).sum(-1, keepdim=True)
        tax = torch.where(left < FEWEST_LEFT, TAX * harvest, 0)
        return following.set(("agents", "reward"), harvest - tax + tax.mean(-2, keepdim=True))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/harvest_tax"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--frames", type=int, default=600_000, help="of each of the two runs")
    parser.add_argument("--episodes", type=int, default=100)
    args = parser.parse_args(argv)

    for name, transform in ("untaxed", None), ("taxed", HarvestTax):
        out = args.out / f"{name}_{args.seed}"
        run = train(
            GAME, out, frames=args.frames, seed=args.seed, transform=transform, video_steps=0
        )
        scores = evaluate(run.policy, GAME, episodes=args.episodes, seed=1000, num_workers=0)
        print(name, scores.measures().to_string(float_format="{:.2f}".format), sep="\n")
    runs = args.out.glob(f"*taxed_{args.seed}")
    compare(runs, ["reward_per_1000", "sustainability"]).plot(args.out / f"curves_{args.seed}.png")


if __name__ == "__main__":
    main()
