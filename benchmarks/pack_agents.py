"""Copies the agents of a finished `torchrl-envs benchmark` into the package, with their records."""

import argparse
from pathlib import Path

from torchrl_envs_ext import benchmark, evaluate, load_policy, save_policy
from torchrl_envs_ext.benchmarking.folder import BenchmarkFolder, Entry
from torchrl_envs_ext.benchmarking.recipe import MINUTES
from torchrl_envs_ext.benchmarking.results import SCORE
from torchrl_envs_ext.benchmarking.run import EVALUATION_SEED, traits
from torchrl_envs_ext.evaluation.baselines import read_agents, read_ranges
from torchrl_envs_ext.evaluation.stored import RETURN
from torchrl_envs_ext.policies import pretrained

SEED, SUBSTRATE_EPISODES = 0, 20


def scenario_records(results, baselines):
    table = results.scenarios()
    scored = [name for name in table.index if name not in results.unscored]
    ranges, published = read_ranges(baselines, scored), read_agents(baselines, scored)
    return {
        name: {
            "returns": episodes[RETURN].tolist(),
            "score": table.loc[name, SCORE] if name in ranges else None,
            "range": ranges.get(name),
            "published": published.get(name, {}),
        }
        for name, episodes in results.episodes.groupby("scenario", sort=False)
    }


def substrate_returns(players, substrate):
    options = {"episodes": SUBSTRATE_EPISODES, "seed": EVALUATION_SEED, "progress": False}
    return evaluate(players, substrate, **options).episodes[RETURN].tolist()


def pack(folder, substrate, baselines):
    entry = Entry(folder, substrate, SEED)
    if not entry.is_trained:
        raise SystemExit(f"{entry.path} is not finished. Run the benchmark first.")
    results = benchmark(folder, substrate, seeds=[SEED], baselines=baselines, progress=False)
    policy = load_policy(entry.checkpoint)
    state = policy.training_state
    recipe = BenchmarkFolder(folder).recipe().for_game(*traits(substrate), {"minutes": MINUTES}, {})
    record = {
        "format": pretrained.FORMAT,
        "version": pretrained.VERSION,
        "recipe": recipe,
        "seed": SEED,
        **entry.effort(),
        "score": results.substrates().loc[substrate, SCORE] if results.has_scores else None,
        "evaluation_seed": EVALUATION_SEED,
        "scenarios": scenario_records(results, baselines),
        "self_play": substrate_returns(policy, substrate),
        "random_play": substrate_returns("random", substrate),
        "critics": state["trainer"]["critics"],
    }
    record["frames"] = int(record["frames"])
    save_policy(pretrained.FOLDER / f"{substrate}.pt", policy, record)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the benchmark's --out, with default settings")
    parser.add_argument("substrates", nargs="*", help="default: all in the folder")
    parser.add_argument("--baselines", type=Path, required=True, help="DeepMind's results")
    args = parser.parse_args()
    present = sorted(path.parent.name for path in args.folder.glob(f"*/seed_{SEED}"))
    for substrate in args.substrates or present:
        pack(args.folder, substrate, args.baselines)


if __name__ == "__main__":
    main()
