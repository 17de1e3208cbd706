"""Advantage Alignment (J. Duque et al.) beside plain PPO, scored against DeepMind's bots.

A player that has lately done better than it expected is drawn to actions that are good for the
others, and one that has done worse to actions that are bad for them. That is one changed
advantage. Both methods train beside a pool of their own past policies. Scoring needs the bots'
models: see docs/bots.md.
"""

import argparse
from pathlib import Path

import torch

from torchrl_envs_ext import PPO, evaluate, train

GAME = "commons_harvest__open"
SCENARIOS = [f"{GAME}_0", f"{GAME}_1"]
WEIGHT, MEMORY = 1.0, 0.9


class AdvantageAlignment(PPO):
    def advantage(self, batch):
        own = super().advantage(batch)
        own = own / own.std().clamp_min(
            0.05
        )  # So that WEIGHT does not depend on the rewards' size.
        others = own.sum(-1, keepdim=True) - own
        earlier = torch.zeros_like(own)
        for step in range(1, batch.shape[1]):
            carried = MEMORY * earlier[:, step - 1] + (1 - MEMORY) * own[:, step - 1]
            earlier[:, step] = carried * ~batch["is_init"][:, step]
        alignment = WEIGHT * earlier * others
        self.log("alignment", alignment.abs())
        return own + alignment


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/advantage_alignment"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--frames", type=int, default=1_000_000, help="of each of the two runs")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--scenarios", nargs="+", default=SCENARIOS)
    parser.add_argument("--baselines", help="DeepMind's results file, for normalised scores")
    args = parser.parse_args(argv)

    for algorithm in PPO, AdvantageAlignment:
        run = train(
            GAME,
            args.out / f"{algorithm.__name__}_{args.seed}",
            frames=args.frames,
            seed=args.seed,
            algorithm=algorithm,
            background="past",
            is_focal=[True] * 5 + [False] * 2,
            video_steps=0,
        )
        playing = {"episodes": args.episodes, "seed": 1000, "num_workers": 0}
        scores = evaluate(run.policy, args.scenarios, baselines=args.baselines, **playing)
        print(algorithm.__name__, scores, scores.scores() if args.baselines else "", sep="\n")


if __name__ == "__main__":
    main()
