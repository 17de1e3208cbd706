"""Edits of a world, as the plain values that a reset's options keep for playing it again.

An edit has a "frame", a "kind", the indices of some "objects", and their "states" or "positions".
Its "seed", if it has one, reseeds the world first.
"""

from __future__ import annotations

import collections
from collections.abc import Mapping
from typing import Any

from torchrl_envs_ext.protocol import RESEEDS

EDITS = "edits"
"""The reset option."""

Edit = Mapping[str, Any]


def by_frame(options: Mapping[str, Any]) -> dict[int, list[Edit]]:
    """Returns what is due after each frame, in order. A reseed is an edit with only a "seed"."""
    due: dict[int, list[Edit]] = collections.defaultdict(list)
    for edit in options.get(EDITS, ()):
        due[edit["frame"]].append(edit)
    for frame, seed in options.get(RESEEDS, ()):
        due[frame].append({"seed": seed})
    return dict(due)


def appended(options: Mapping[str, Any], edit: Edit) -> dict[str, Any]:
    """Returns the options with one more edit. It takes over a reseed that came before it."""
    reseeds = dict(options.get(RESEEDS, ()))
    changed = dict(options)
    if edit["frame"] in reseeds:
        edit = {**edit, "seed": reseeds.pop(edit["frame"])}
        changed[RESEEDS] = [[*pair] for pair in reseeds.items()]
    return changed | {EDITS: [*options.get(EDITS, ()), edit]}


def blocked(edit: Edit, place: int) -> ValueError:
    """Returns the error for the object at `place` in an edit's list."""
    who = f"{edit['kind']} {edit['objects'][place]}"
    if "states" in edit:
        change = f"become {edit['states'][place]!r}"
    else:
        change = f"move to {tuple(edit['positions'][place])}"
    return ValueError(f"{who} cannot {change}, since the cell is taken on that layer")
