"""What some levels need of a typed map, besides spawn points."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from torchrl_envs_ext.meltingpot.stock.legend import Legend
from torchrl_envs_ext.meltingpot.stock.typed_map import TypedMap

Cell = tuple[int, int]
"""A row and a column."""

FLOORS = {"grid_land": "empty", "daycare": "ground"}
"""The prefab that a space stands for, in the levels whose rules fail on a bare cell."""


def check_terrain(level: str, typed: TypedMap, simulation: Any, players: int) -> None:
    if level == "boat_race":
        _check_boats(typed, Legend(simulation), players)
    elif level == "factory_of_the_commons":
        _check_walled(typed, Legend(simulation))
    elif level == "daycare":
        _check_trees(typed, Legend(simulation))


def _cells(typed: TypedMap, characters: Collection[str]) -> set[Cell]:
    rows = enumerate(typed.rows)
    return {(y, x) for y, row in rows for x, each in enumerate(row) if each in characters}


def _beside(cell: Cell) -> Iterator[Cell]:
    for down, right in (-1, 0), (0, 1), (1, 0), (0, -1):
        yield cell[0] + down, cell[1] + right


def _named(characters: Collection[str]) -> str:
    return " or ".join(map(repr, sorted(characters)))


def _check_boats(typed: TypedMap, legend: Legend, players: int) -> None:
    left, right = legend.chances({"seat_L"}), legend.chances({"seat_R"})
    oar = legend.chances({"oar_L", "oar_R"})
    lefts, rights, oars = (_cells(typed, each) for each in (left, right, oar))
    for seat in sorted(lefts | rights):
        problem = f"In ascii_map, the seat at {typed.place(*seat)} needs"
        if seat in rights and (seat[0], seat[1] - 1) not in lefts:
            raise ValueError(f"{problem} the boat's other seat, {_named(left)}, on its left.")
        if len(oars.intersection(_beside(seat))) != 1:
            raise ValueError(f"{problem} exactly one oar, {_named(oar)}, beside it.")
    if len(lefts) > players:
        raise ValueError(
            f"ascii_map has {len(lefts)} boats ({_named(left)}), and each needs one of the "
            f"{players} players. Remove some."
        )


def _check_walled(typed: TypedMap, legend: Legend) -> None:
    walls = legend.chances({prefab for prefab in legend.prefabs() if "wall" in prefab})
    open_cells = _cells(typed, set("".join(typed.rows)) - walls.keys())
    reached = sorted(_cells(typed, legend.chances({"spawn_point"})))
    open_cells.difference_update(reached)
    for row, column in reached:  # It grows meanwhile.
        if row in (0, len(typed.rows) - 1) or column in (0, len(typed.rows[0]) - 1):
            raise ValueError(
                f"In ascii_map, players can walk to the edge at {typed.place(row, column)}, where "
                f"this game fails if they grasp. Close the map with walls: {_named(walls)}."
            )
        further = [cell for cell in _beside((row, column)) if cell in open_cells]
        open_cells.difference_update(further)
        reached += further


def _check_trees(typed: TypedMap, legend: Legend) -> None:
    """The players' views swap the sprites of trees and fruit, which must then exist."""
    if (trees := legend.chances({"tree"})) and not _cells(typed, trees):
        raise ValueError(f"In ascii_map, this game needs a place for a tree: add {_named(trees)}.")
