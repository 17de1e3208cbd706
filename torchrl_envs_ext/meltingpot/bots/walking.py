"""How scripted players find their way, for all of a batch's at once."""

from __future__ import annotations

import numpy as np

# As (row, column), for north, east, south and west.
_AHEAD = np.array([[-1, 0], [0, 1], [1, 0], [0, -1]])
MOVES = ("FORWARD", "STEP_RIGHT", "BACKWARD", "STEP_LEFT")
"""By the quarter turns to the right from where a player faces."""
TURNS = ("TURN_RIGHT", "TURN_RIGHT", "TURN_LEFT")


def shifted(cells: np.ndarray, down: int, right: int) -> np.ndarray:
    """Returns, for each cell of some maps, the one at that offset from it; 0 beyond the edge."""
    _, height, width = cells.shape
    edge = max(abs(down), abs(right))
    padded = np.zeros((len(cells), height + 2 * edge, width + 2 * edge), cells.dtype)
    padded[:, edge : edge + height, edge : edge + width] = cells
    return padded[:, edge + down :, edge + right :][:, :height, :width]


def lines_of_fire(targets: np.ndarray, walls: np.ndarray, reach: int) -> np.ndarray:
    """Returns (4, maps, rows, columns): whether a beam in each direction would meet a target."""
    lines = []
    for down, right in _AHEAD:
        meets = np.zeros_like(targets)
        for _ in range(reach):
            meets = shifted(targets | (meets & ~walls), down, right)
        lines.append(meets)
    return np.stack(lines)


def first_steps(goals: np.ndarray, passable: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Returns (maps, 4): the directions in which a shortest path to a goal starts.

    Args:
        places: The (row, column) of each map's walker.
    """
    # A map is one integer, with a bit for each cell, and a blank column between its rows.
    count, height, width = goals.shape
    stride, steps = width + 1, np.zeros((count, 4), np.bool_)
    cells = np.zeros((2, count, height + 1, stride), np.bool_)
    cells[:, :, 1:, :width] = goals & passable, passable
    packed = np.packbits(cells.reshape(2, count, -1), -1, "little")
    for walker, (row, column) in enumerate(places.tolist()):
        front, unseen = (int.from_bytes(bits, "little") for bits in packed[:, walker])
        here = (row + 1) * stride + column
        sides = [1 << (here + offset) for offset in (-stride, 1, stride, -1)]
        beside = sum(sides)
        while front and not front & beside:
            unseen ^= front
            front = (front << 1 | front >> 1 | front << stride | front >> stride) & unseen
        steps[walker] = [front & side != 0 for side in sides]
    return steps
