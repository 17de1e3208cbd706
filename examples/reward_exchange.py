"""How much self-interest can the commons bear? After R. Willis's reward exchange.

Each player keeps a share of its own reward, its self-interest, and splits the rest among the
others. Seven networks, one for each player, first learn selfishly, and then go on with less
self-interest in each stage. The first and the last populations meet in a Schelling diagram.
"""

import argparse
import functools
from pathlib import Path

from torchrl.envs import Transform

from torchrl_envs_ext import evaluate, schelling, train

GAME, PLAYERS, STEPS = "commons_harvest__open", 7, 2000
SELF_INTEREST = (1, 1 / 2, 1 / 4, 1 / PLAYERS)
# The stock game ends at random after 1,000 steps.
LONGER = {"StochasticIntervalEpisodeEnding": {"minimumFramesPerEpisode": STEPS}}


class RewardExchange(Transform):
    def __init__(self, self_interest):
        super().__init__()
        self.self_interest = self_interest

    def _step(self, data, following):
        own = following["agents", "reward"]
        others = (own.sum(-2, keepdim=True) - own) / (PLAYERS - 1)
        return following.set(("agents", "reward"), others.lerp(own, self.self_interest))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/reward_exchange"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--frames", type=int, default=500_000, help="of each stage")
    parser.add_argument("--episodes", type=int, default=20)
    args = parser.parse_args(argv)
    out = args.out / f"seed_{args.seed}"
    playing = {"episodes": args.episodes, "seed": 1000, "max_steps": STEPS, "num_workers": 0}

    runs = []
    for stage, self_interest in enumerate(SELF_INTEREST):
        run = train(
            GAME,
            out / f"stage_{stage}",
            frames=args.frames,
            seed=args.seed,
            sharing="none",
            transform=functools.partial(RewardExchange, self_interest),
            init=runs[-1].checkpoint if runs else None,
            component_overrides=LONGER,
            max_steps=STEPS,
            video_steps=0,
        )
        runs.append(run)
        total = evaluate(run.policy, GAME, **playing).episodes["all_collective_return"].mean()
        print(f"Self-interest {self_interest:.2f}: collective return {total:.0f}")

    diagram = schelling(runs[-1].policy, runs[0].policy, GAME, **playing)
    diagram.plot(out / "schelling.png")
    print(diagram, diagram.conditions(), sep="\n")


if __name__ == "__main__":
    main()
