"""The range of returns in DeepMind's results file, by which scores are normalised."""

from __future__ import annotations

import os
import warnings
from collections.abc import Collection
from pathlib import Path

from torchrl_envs_ext import _checks

RETURN = "focal_per_capita_return"
_COLUMNS = ("scenario", "mapla", RETURN)


def read_ranges(path: str | os.PathLike[str], names: Collection[str]) -> dict[str, list[float]]:
    """Returns the worst and the best training run's return, for each scenario of `names`.

    As in DeepMind's notebook, of the exploiters only the kind with the best run counts.
    """
    pandas, path = _checks.require("pandas", "evaluate"), Path(path)
    if path.suffix != ".csv":
        _checks.require("pyarrow", "evaluate")
    with path.open("rb") as file:
        try:
            runs = pandas.read_csv(file) if path.suffix == ".csv" else pandas.read_feather(file)
            runs = runs[list(_COLUMNS)].astype({"mapla": str, RETURN: float}).dropna()
        except (ValueError, OSError, KeyError) as error:
            raise ValueError(
                f"{path} is not a table with the columns {', '.join(_COLUMNS)} ({error}). "
                "Expected DeepMind's meltingpot-results-2.3.0.feather, or its table as a .csv file."
            ) from error
    ranges = {}
    for name in names:
        own = runs[runs["scenario"] == name]
        exploits = own["mapla"].str.startswith("exploiter_")
        if exploits.any():
            best = own[exploits].groupby("mapla")[RETURN].max().idxmax()
            own = own[~exploits | (own["mapla"] == best)]
        if own[RETURN].min() < own[RETURN].max():
            ranges[name] = [float(own[RETURN].min()), float(own[RETURN].max())]
    if missing := [name for name in names if name not in ranges]:
        warnings.warn(
            f"{path} gives no range of returns for {', '.join(missing)}: they get no score.",
            stacklevel=3,
        )
    return ranges
