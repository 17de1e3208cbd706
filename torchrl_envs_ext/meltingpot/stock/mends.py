"""Changes to flattened settings that let stock's rules play on where they would fail.

None changes a frame that stock can play, so saved states know a game without them.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Mapping

Flat = Mapping[str, str]
_NEVER = str(10**9)
_BAND = re.compile(r"\.kwargs\.resultIndicatorColorIntervals\.\d+\.([12])$")
_REACH = re.compile(r"\.kwargs\.view\.(left|right|forward|backward)$")
_FRACTION = re.compile(r"(\d+)\.\d*[1-9]")


def mended(level: str, flat: Flat, warn: bool) -> dict[str, str]:
    """Returns the settings to change."""
    changes = _whole_views(level, flat)
    if level == "the_matrix":
        changes |= _open_bands(flat)
    if level == "daycare" and (stays_away := _without_returns(flat)):
        changes |= stays_away
        if warn:
            warnings.warn(
                "No player of this daycare is a parent, so a child that starves stays away until "
                "the next episode. Stock plays the same up to the frame when it is due back, and "
                "then fails.",
                stacklevel=2,
            )
    return changes


def _components(flat: Flat, name: str) -> Iterator[str]:
    """Yields the start of the keys of each such component."""
    for key, value in flat.items():
        if value == name and key.endswith(".component"):
            yield key.removesuffix("component")


def _without_returns(flat: Flat) -> dict[str, str]:
    """A child comes back beside a parent, so with none it must not be due."""
    if {value for key, value in flat.items() if key.endswith(".kwargs.isChild")} != {"true"}:
        return {}
    return {f"{at}kwargs.framesTillRespawn": _NEVER for at in _components(flat, "AvatarRespawn")}


def _open_bands(flat: Flat) -> dict[str, str]:
    """A payoff beyond the bands that colour an interaction's result takes the nearest's colour."""
    try:
        edges = {key: float(value) for key, value in flat.items() if _BAND.search(key)}
    except ValueError:  # The engine says what is wrong.
        return {}
    bands = [(low, f"{low[:-1]}2") for low in edges if low.endswith("1")]
    bands = [(low, high) for low, high in bands if edges[low] < edges.get(high, edges[low])]
    if not bands:
        return {}
    lows, highs = zip(*bands, strict=True)
    return {min(lows, key=edges.__getitem__): "-inf", max(highs, key=edges.__getitem__): "inf"}


def _whole_views(level: str, flat: Flat) -> dict[str, str]:
    """dmlab2d drops the fraction of a view's reach. Rules that ask who is in view use it."""
    reaches = {
        key: whole[1]
        for key, value in flat.items()
        if "." in value and _REACH.search(key) and (whole := _FRACTION.fullmatch(value))
    }
    if reaches and level != "hidden_agenda":
        return {} if any(_components(flat, "AvatarIdsInViewObservation")) else reaches
    return {}
