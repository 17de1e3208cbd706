"""What the Melting Pot benchmarks share: the panel, and how an env is timed."""

import collections
import contextlib
import dataclasses
import itertools
import statistics
import time

import torch

PANEL = [
    "collaborative_cooking__cramped",
    "coins",
    "prisoners_dilemma_in_the_matrix__arena",
    "commons_harvest__open",
    "clean_up",
    "predator_prey__open",
    "territory__rooms",
    "chemistry__two_metabolic_cycles",
]
EPISODE = 1000
BATCH = 50
# Many episodes end at frame 1,000, which would put a second reset in the timing.
STEPS = EPISODE - 2 * BATCH


@dataclasses.dataclass
class Timing:
    """Seconds, per env."""

    step: float
    reset: float

    @property
    def end_to_end(self):
        return EPISODE * self.step + self.reset


def in_collector(kind, env, steps, length=BATCH, warm_up=2, policy=None, **options):
    """Returns the seconds of one env's random step. Two batches are in use at a time."""
    torch.manual_seed(0)
    frames, count = length * env.batch_size.numel(), steps // length
    collector = kind(env, policy, frames_per_batch=frames, **options)
    batches, held = iter(collector), collections.deque(maxlen=1)
    held.extend(itertools.islice(batches, warm_up))
    seconds = seconds_each(lambda: held.append(next(batches)), count)
    collector.shutdown(close_env=False)
    return seconds / frames


def seconds_each(call, times):
    start = time.perf_counter()
    for _ in range(times):
        call()
    return (time.perf_counter() - start) / times


@contextlib.contextmanager
def table(*header):
    """Yields `row(label, *cells)`. Columns of floats are ratios, and get a geometric mean."""
    rows = []

    def row(*cells):
        rows.append(cells)
        text = (f"{cell:.1f}x" if isinstance(cell, float) else str(cell) for cell in cells)
        print(f"| {' | '.join(text)} |", flush=True)

    print(f"\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    yield row
    columns = list(zip(*rows, strict=True))[1:]
    means = [statistics.geometric_mean(c) if isinstance(c[0], float) else "" for c in columns]
    if len(rows) > 1 and any(means):
        row("**geometric mean**", *means)
