"""Plays random actions through a real `Collector`, for `rollout` and `bench`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from time import perf_counter
from typing import Any

import torch
from tensordict import TensorDictBase
from tqdm import tqdm

from torchrl_envs_ext.collecting.collector import Collector

_BATCH_STEPS = 50


class RandomPlay:
    """Iterates over `steps` steps of each row, in batches with time last.

    Attributes:
        pictures: If `film`, the first row's picture before each step of the latest batch.
    """

    def __init__(self, env: Any, steps: int, *, film: bool = False, label: str = "") -> None:
        # With no network to run, more threads only spin on cores that the simulators need.
        torch.set_num_threads(1)
        self.pictures: list[torch.Tensor] = []
        self._env, self._steps, self._film, self._label = env, steps, film, label
        self._rows = env.batch_size.numel()
        self._length = math.ceil(steps / math.ceil(steps / _BATCH_STEPS))
        self._played, self._seconds = 0, 0.0
        self._actions = env.full_action_spec
        self._collector = Collector(
            env,
            lambda data: self._act(data),  # A function, which the Collector does not copy.
            frames_per_batch=self._length * self._rows,
            trust_policy=True,
        )
        self._batches = iter(self._collector)

    def _act(self, data: TensorDictBase) -> TensorDictBase:
        if self._film:
            start = perf_counter()
            try:
                picture = torch.as_tensor(self._env.render())
            except RuntimeError as error:  # Such as a machine without OpenGL.
                raise ValueError(f"Cannot write a --video: {error}") from error
            self.pictures.append(picture.reshape(-1, *picture.shape[-3:])[0].clone())
            self._seconds -= perf_counter() - start
        return data.update(self._actions.rand())

    def warm_up(self) -> None:
        """Plays one batch that is not counted, to get compiling and caches out of the way."""
        next(self._batches)

    def __iter__(self) -> Iterator[TensorDictBase]:
        self._played, self._seconds = 0, 0.0
        bar = tqdm(total=self._steps, desc=self._label, unit="step", leave=False, disable=None)
        with bar:
            for left in range(self._steps, 0, -self._length):
                start = perf_counter()
                batch = next(self._batches)
                self._seconds += perf_counter() - start
                self._played += batch.numel()
                # A Collector tries its policy once before the first step.
                self.pictures = self.pictures[-self._length :][:left]
                bar.update(min(left, self._length))
                yield batch[..., :left]

    @property
    def steps_per_second(self) -> float:
        """Of all rows together: with the resets between episodes, without the filming."""
        return self._played / self._seconds

    def close(self) -> None:
        """Shuts the Collector down, and the env with it."""
        self._collector.shutdown()


class Returns:
    """Sums each reward over each row's episodes.

    Attributes:
        finished: By reward key, the return of each episode that has ended.
        running: By reward key, each row's return so far.
    """

    def __init__(self, env: Any) -> None:
        self.finished: dict[Any, list[torch.Tensor]] = {key: [] for key in env.reward_keys}
        self.running: dict[Any, torch.Tensor] = {}
        self.under_way = torch.zeros(env.batch_size.numel(), dtype=torch.bool)

    def add(self, batch: TensorDictBase) -> None:
        shape = (len(self.under_way), batch.shape[-1], -1)
        done = batch["next", "done"].reshape(shape).any(-1).cpu()
        for key, finished in self.finished.items():
            rewards = batch["next"][key].reshape(shape).cpu().double()
            running = self.running.setdefault(key, torch.zeros_like(rewards[:, 0]))
            for reward, ended in zip(rewards.unbind(1), done.unbind(1), strict=True):
                running += reward
                finished.extend(running[ended])
                running[ended] = 0
        self.under_way = ~done[:, -1]
