"""What a run leaves beside its checkpoint: the curve and the social measures."""

from __future__ import annotations

import array
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict

from torchrl_envs_ext import _checks
from torchrl_envs_ext._files import replacing
from torchrl_envs_ext._tables import new_figure, write_csv
from torchrl_envs_ext.training.ppo import METRICS

_CURVE = ("frames", "seconds", "cpu_seconds", "reward_per_1000", *METRICS)
_SOCIAL = {
    "collective_return": "Collective return",
    "equality": "Equality",
    "sustainability": "Sustainability (steps)",
    "peace": "Peace",
}
_EPISODES = ("frames", "steps", *_SOCIAL)
_POINTS = 50


class RunTables:
    """One row for each batch, and one for each finished episode."""

    def __init__(self, state: Mapping[str, torch.Tensor] | None, logger: Any) -> None:
        self._logger, self._pandas = logger, _checks.require("pandas", "evaluate")
        _checks.require("matplotlib.figure", "evaluate")  # Now, and not when the run is over.
        self._curve, self._episodes = (
            array.array("d", state[name].numpy().tobytes() if state else b"")
            for name in ("curve", "episodes")
        )

    @property
    def latest(self) -> dict[str, float]:
        return dict(zip(_CURVE, self._curve[-len(_CURVE) :] or [0] * len(_CURVE), strict=True))

    def add(self, metrics: Mapping[str, float], episodes: TensorDict) -> None:
        self._curve.extend(metrics[name] for name in _CURVE)
        for row in zip(*(episodes[name].tolist() for name in _EPISODES[1:]), strict=True):
            self._episodes.extend([metrics["frames"], *row])
        if self._logger is not None:
            social = {name: episodes[name].nanmean() for name in _SOCIAL}
            known = {name: mean.item() for name, mean in social.items() if not mean.isnan()}
            for name, value in {**{n: metrics[n] for n in _CURVE[1:]}, **known}.items():
                self._logger.log_scalar(name, value, step=int(metrics["frames"]))

    def state_dict(self) -> dict[str, torch.Tensor]:
        return {
            name: torch.tensor(table.to_numpy(float))
            for name, table in zip(("curve", "episodes"), self.data_frames(), strict=True)
        }

    def data_frames(self) -> tuple[Any, Any]:
        """Returns the curve and the episodes as DataFrames."""
        curve, episodes = (
            self._pandas.DataFrame(np.array(values).reshape(-1, len(names)), columns=names)
            for values, names in ((self._curve, _CURVE), (self._episodes, _EPISODES))
        )
        return curve.astype({"frames": int}), episodes.astype({"frames": int, "steps": int})

    def write(self, folder: Path) -> None:
        for name, table in zip(("curve.csv", "measures.csv"), self.data_frames(), strict=True):
            write_csv(table, folder / name)

    def plot(self, path: Path) -> None:
        curve, episodes = self.data_frames()
        panels = [
            (curve, "reward_per_1000", "A player's reward in 1,000 steps"),
            (curve, "entropy", "Entropy"),
        ]
        panels += [(episodes, *each) for each in _SOCIAL.items()]
        figure = new_figure(11, 5.5)
        width = max(self.latest["frames"] / _POINTS, 1)
        for axes, (table, name, title) in zip(
            figure.subplots(2, 3, sharex=True).flat, panels, strict=True
        ):
            means = table.groupby(np.ceil(table["frames"] / width)).mean()
            axes.plot(table["frames"], table[name], ".", color="0.8", markersize=2)
            axes.plot(means["frames"], means[name])
            axes.set_title(title)
        figure.supxlabel("Frames (dots: batches or episodes; lines: their means)")
        with replacing(path) as partial:
            figure.savefig(partial, dpi=100)
