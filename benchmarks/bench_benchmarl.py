"""BenchMARL's collection time, on this package's task and on BenchMARL's own.

Needs BenchMARL (so torchrl below 0.12) and stock dm-meltingpot. Both tasks run the
same MAPPO experiment, and what is timed is what BenchMARL logs as `collection_time`:
one batch from the experiment's collector, the policy included. The policy's own
time is the floor for any env.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile

import torch
from benchmarl.algorithms import MappoConfig
from benchmarl.environments import MeltingPotTask
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models import CnnConfig
from timing import seconds_each, table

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
    """Returns the median seconds for a batch: BenchMARL's task, ours, and the policy alone."""
    tasks = [MeltingPotTask[substrate.upper()].get_task({}), benchmarl_task(substrate)]
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        runs = [stack.enter_context(contextlib.closing(experiment(t, args, folder))) for t in tasks]
        torch.set_num_threads(1)  # Here, since TorchRL's batched envs change it.
        theirs, ours = (iter(run.collector) for run in runs)
        next(theirs)  # The first batches warm up.
        steps = [step.clone() for step in next(ours).unbind(1)]

        @torch.no_grad()
        def policy_alone():
            for step in steps:
                runs[1].policy(step)

        jobs = (theirs.__next__, ours.__next__, policy_alone)
        rounds = [[seconds_each(job, 1) for job in jobs] for _ in range(args.batches)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default = ["collaborative_cooking__cramped", "prisoners_dilemma_in_the_matrix__arena"]
    parser.add_argument("substrates", nargs="*", default=[*default, "commons_harvest__open"])
    parser.add_argument("--num-envs", type=int, default=10, help="BenchMARL's own default is 10")
    parser.add_argument("--frames", type=int, default=500, help="of one batch, over all envs")
    parser.add_argument("--batches", type=int, default=3)
    parser.add_argument(
        "--parallel", action="store_true", help="parallel_collection for BenchMARL's own task"
    )
    args = parser.parse_args()
    # All is measured before anything is printed, since stock Melting Pot logs a lot.
    with contextlib.redirect_stdout(sys.stderr):
        results = {name: collection_times(name, args) for name in args.substrates}
    print(f"Seconds for a batch of {args.frames} frames from {args.num_envs} envs.")
    own = f"BenchMARL's task ({'ParallelEnv' if args.parallel else 'SerialEnv'})"
    with table("Substrate", own, "Ours", "The policy alone", "Speed-up") as row:
        for substrate, times in results.items():
            row(substrate, *(f"{seconds:.3f}" for seconds in times), times[0] / times[1])


if __name__ == "__main__":
    main()
