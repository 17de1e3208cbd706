"""Intervals, and the files of results."""

from __future__ import annotations

import math
import os
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext._files import replacing


def mean_and_interval(
    name: str, values: Any, confidence: float, prefix: str = "ci"
) -> dict[str, float]:
    """Returns a mean and its interval, which is NaN for a single value."""
    if not (isinstance(confidence, float) and 0 < confidence < 1):
        raise ValueError(f"confidence must be between 0 and 1, such as 0.95; got {confidence!r}.")
    quantile = _checks.require("scipy.special", "evaluate").stdtrit
    mean, reach = values.mean(), math.nan
    if len(values) > 1:
        reach = quantile(len(values) - 1, (1 + confidence) / 2) * values.sem()
    return {name: mean, f"{prefix}_low": mean - reach, f"{prefix}_high": mean + reach}


def write_csv(table: Any, path: str | os.PathLike[str]) -> None:
    with replacing(path) as partial:
        table.to_csv(partial, index=False)


def new_figure(width: float, height: float) -> Any:
    figures = _checks.require("matplotlib.figure", "evaluate")
    return figures.Figure((width, height), layout="constrained")


def save_figure(figure: Any, path: str | os.PathLike[str] | None) -> Any:
    """Returns the figure, having saved it if there is a path."""
    if path is not None:
        with replacing(path) as partial:
            figure.savefig(partial, dpi=150, format=partial.suffix[1:] or "png")
    return figure
