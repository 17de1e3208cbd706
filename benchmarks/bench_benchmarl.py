"""BenchMARL's collection time, on this package's task and on BenchMARL's own.

Needs BenchMARL (so torchrl below 0.12) and stock dm-meltingpot. Both tasks run the
same MAPPO experiment, and what is timed is what BenchMARL logs as `collection_time`:
one batch from the experiment's collector, the policy included.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
import time

import torch
from benchmarl.algorithms import MappoConfig
from benchmarl.environments import MeltingPotTask
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models import CnnConfig

from torchrl_envs_ext import benchmarl_task


def experiment(task, args, folder):
    config = ExperimentConfig.get_from_yaml()
    config.on_policy_n_envs_per_worker = args.num_envs
    config.on_policy_collected_frames_per_batch = args.frames
    config.parallel_collection = args.parallel
    config.evaluation, config.evaluation_episodes = False, 1
    config.loggers, config.create_json, config.save_folder = [], False, folder
    # The first layer reads one tile at a time.
    model = CnnConfig.get_from_yaml()
    model.cnn_num_cells, model.cnn_kernel_sizes, model.cnn_strides = [16, 32], [8, 4], [8, 1]
    return Experiment(task, MappoConfig.get_from_yaml(), model, seed=0, config=config)


def collection_times(substrate, args):
    """Returns each task's median seconds for a batch, taken in turn."""
    tasks = [
        MeltingPotTask[substrate.upper()].get_task({}),
        benchmarl_task(substrate, num_workers=0),
        benchmarl_task(substrate),
    ]
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        runs = [stack.enter_context(contextlib.closing(experiment(t, args, folder))) for t in tasks]
        collectors = [iter(run.collector) for run in runs]
        times = [[] for _ in tasks]
        torch.set_num_threads(1)  # Here, since TorchRL's batched envs change it.
        for _ in range(1 + args.batches):
            for collector, seconds in zip(collectors, times, strict=True):
                start = time.perf_counter()
                next(collector)
                seconds.append(time.perf_counter() - start)
    return [statistics.median(seconds[1:]) for seconds in times]  # The first one warms up.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default = ["collaborative_cooking__cramped", "prisoners_dilemma_in_the_matrix__arena"]
    parser.add_argument("substrates", nargs="*", default=[*default, "commons_harvest__open"])
    parser.add_argument("--num-envs", type=int, default=4)
    parser.add_argument("--frames", type=int, default=100, help="of one batch, over all envs")
    parser.add_argument("--batches", type=int, default=3)
    parser.add_argument(
        "--parallel", action="store_true", help="parallel_collection for BenchMARL's own task"
    )
    args = parser.parse_args()
    # All is measured before anything is printed, since stock Melting Pot logs a lot.
    with contextlib.redirect_stdout(sys.stderr):
        results = {name: collection_times(name, args) for name in args.substrates}
    print(f"Seconds for a batch of {args.frames} frames from {args.num_envs} envs.\n")
    own = "ParallelEnv" if args.parallel else "SerialEnv"
    print(f"| Substrate | BenchMARL's task ({own}) | Ours, no workers | Ours, workers |")
    print("| --- | --- | --- | --- |")
    for substrate, (theirs, *ours) in results.items():
        cells = [f"{seconds:.3f} ({theirs / seconds:.1f}x)" for seconds in ours]
        print(f"| {substrate} | {theirs:.3f} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
