"""What a run leaves beside its checkpoint: the curve and the social measures."""

from __future__ import annotations

import array
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torchrl_envs_ext import _checks
from torchrl_envs_ext._files import replacing
from torchrl_envs_ext._tables import new_figure, write_csv

_CURVE = (
    *("frames", "seconds", "cpu_seconds", "reward_per_1000", "shaped_reward_per_1000"),
    *("loss_critic", "entropy", "kl_approx", "clip_fraction", "explained_variance"),
    *("collect_seconds", "advantage_seconds", "learn_seconds"),
)
_SOCIAL = {
    "collective_return": "Collective return",
    "equality": "Equality",
    "sustainability": "Sustainability (steps)",
    "peace": "Peace",
}
EPISODE_COLUMNS = ("steps", *_SOCIAL)
RESERVED = frozenset([*_CURVE, *EPISODE_COLUMNS])
_POINTS = 50


class _Table:
    """Columns of numbers. One that some rows lack is NaN there."""

    def __init__(self, names: Sequence[str], saved: Mapping[str, torch.Tensor]) -> None:
        self._length = len(saved.get("frames", ()))
        self.columns = {name: self._blank() for name in names}
        self.columns |= {name: array.array("d", own.tolist()) for name, own in saved.items()}

    def _blank(self) -> array.array[float]:
        return array.array("d", [math.nan]) * self._length

    def add(self, row: Mapping[str, float]) -> None:
        self.columns |= {name: self._blank() for name in row if name not in self.columns}
        for name, column in self.columns.items():
            column.append(row.get(name, math.nan))
        self._length += 1

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.array(column) for name, column in self.columns.items()}


class RunTables:
    """One row for each batch, and one for each finished episode."""

    def __init__(self, state: Mapping[str, Any] | None, logger: Any = None) -> None:
        self._logger, self._pandas = logger, _checks.require("pandas", "evaluate")
        _checks.require("matplotlib.figure", "evaluate")  # Now, and not when the run is over.
        self._curve = _Table(_CURVE, state["curve"] if state else {})
        self._episodes = _Table(("frames", *EPISODE_COLUMNS), state["episodes"] if state else {})

    @property
    def latest(self) -> dict[str, float]:
        return {name: own[-1] if own else 0 for name, own in self._curve.columns.items()}

    def add(self, metrics: Mapping[str, float], episodes: Sequence[Sequence[float]]) -> None:
        """An episode has the `EPISODE_COLUMNS`."""
        self._curve.add(metrics)
        rows = [dict(zip(EPISODE_COLUMNS, each, strict=True)) for each in episodes]
        for row in rows:
            self._episodes.add({"frames": metrics["frames"], **row})
        if self._logger is not None:
            known = {name: [r[name] for r in rows if not math.isnan(r[name])] for name in _SOCIAL}
            social = {name: sum(own) / len(own) for name, own in known.items() if own}
            for name, value in {**metrics, **social}.items():
                if name != "frames" and not math.isnan(value):
                    self._logger.log_scalar(name, value, step=int(metrics["frames"]))

    def state_dict(self) -> dict[str, dict[str, torch.Tensor]]:
        return {
            name: {column: torch.from_numpy(own) for column, own in table.arrays().items()}
            for name, table in (("curve", self._curve), ("episodes", self._episodes))
        }

    def data_frames(self) -> tuple[Any, Any]:
        """Returns the curve and the episodes as DataFrames."""
        curve, episodes = (
            self._pandas.DataFrame(t.arrays()) for t in (self._curve, self._episodes)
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
            axes.plot(means["frames"], means[name], label="the game's own")
            shaped = means.get(f"shaped_{name}")
            if shaped is not None and (shaped - means[name]).abs().max() > 0:
                axes.plot(means["frames"], shaped, label="shaped")
                axes.legend()
            axes.set_title(title)
        figure.supxlabel("Frames (dots: batches or episodes; lines: their means)")
        with replacing(path) as partial:
            figure.savefig(partial, dpi=100)
