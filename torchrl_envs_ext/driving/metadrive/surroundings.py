"""The road and the traffic as plain arrays, in metres and radians."""

from __future__ import annotations

import itertools
import math
import weakref
from typing import Any

import numpy as np

POINTS = 10
"""Points per piece of lane."""
_PIECE_METRES = 18.0
BROKEN, SOLID, YELLOW = 1, 2, 3


def to_ego_frame(points: np.ndarray, ego: np.ndarray) -> np.ndarray:
    """Returns world points with x ahead of the ego's pose, and y to its left."""
    cos, sin = math.cos(ego[2]), math.sin(ego[2])
    return (points - ego[:2]) @ np.array([[cos, -sin], [sin, cos]])


def _line_kind(lane: Any, side: int) -> int:
    from metadrive.constants import PGLineColor, PGLineType

    kind = lane.line_types[side]
    if kind == PGLineType.NONE:
        return 0
    if tuple(lane.line_colors[side]) == PGLineColor.YELLOW:
        return YELLOW
    return BROKEN if kind == PGLineType.BROKEN else SOLID


class Road:
    """A map's lanes, cut into pieces of `POINTS` points in driving order."""

    def __init__(self, graph: Any) -> None:
        centres, widths, kinds = [], [], []
        self._roads: list[tuple[str, str]] = []
        for start, ends in graph.items():
            for end, lanes in ends.items():
                for lane in lanes:
                    count = max(math.ceil(lane.length / _PIECE_METRES), 1)
                    for a, b in itertools.pairwise(np.linspace(0, lane.length, count + 1)):
                        centres.append([lane.position(s, 0) for s in np.linspace(a, b, POINTS)])
                        widths.append(lane.width)
                        kinds.append([_line_kind(lane, side) for side in (0, 1)])
                        self._roads.append((start, end))
        self.centres = np.array(centres, np.float64)
        ahead = np.gradient(self.centres, axis=1, edge_order=2)
        ahead /= np.maximum(np.linalg.norm(ahead, axis=-1, keepdims=True), 1e-9)
        left = ahead[..., ::-1] * [-1, 1] * np.array(widths)[:, None, None] / 2
        self.edges = np.stack([self.centres + left, self.centres - left], axis=1)
        self.line_kinds = np.array(kinds)

    def on_route(self, checkpoints: list[str]) -> np.ndarray:
        route = set(itertools.pairwise(checkpoints))
        return np.array([road in route for road in self._roads])

    def near(self, position: np.ndarray, distance: float) -> np.ndarray:
        """Returns the pieces that come within `distance`, nearest first."""
        gaps = self.centres - position
        return nearest((gaps[..., 0] ** 2 + gaps[..., 1] ** 2).min(axis=1), distance)


def nearest(squares: np.ndarray, distance: float) -> np.ndarray:
    """Returns the indices of the squared distances within `distance`, smallest first."""
    within = np.flatnonzero(squares <= distance**2)
    return within[np.argsort(squares[within], kind="stable")]


_ROADS: weakref.WeakKeyDictionary[Any, Road] = weakref.WeakKeyDictionary()


class Surroundings:
    """One episode's road, and the recent poses of everything on it.

    Attributes:
        poses: Shape (objects, history, 4): x, y, heading and speed, the newest
            last. The ego is object 0.
        seen: Shape (objects, history): which of those poses exist.
        sizes: Shape (objects, 2): length and width.
    """

    def __init__(self, env: Any, history: int) -> None:
        self._env = env
        if env.current_map not in _ROADS:
            _ROADS[env.current_map] = Road(env.current_map.road_network.graph)
        self.road = _ROADS[env.current_map]
        self.on_route = self.road.on_route(env.agent.navigation.checkpoints)
        self._slots: dict[str, int] = {}
        self.poses = np.zeros((0, history, 4))
        self.seen = np.zeros((0, history), np.bool_)
        self.record()

    @property
    def ego(self) -> np.ndarray:
        return self.poses[0, -1]

    def record(self) -> None:
        """Adds the present frame to the histories."""
        ego = self._env.agent
        objects = {ego.name: ego, **self._env.engine.get_objects()}
        slots = {name: slot for slot, name in enumerate(objects)}
        if slots != self._slots:
            self._reassign(slots)
            self.sizes = np.array([(o.top_down_length, o.top_down_width) for o in objects.values()])
        self.poses[:, :-1], self.seen[:, :-1] = self.poses[:, 1:], self.seen[:, 1:]
        self.poses[:, -1] = [(*o.position, o.heading_theta, o.speed) for o in objects.values()]
        self.seen[:, -1] = True

    def _reassign(self, slots: dict[str, int]) -> None:
        poses = np.zeros((len(slots), *self.poses.shape[1:]))
        seen = np.zeros(poses.shape[:2], np.bool_)
        for name in slots.keys() & self._slots.keys():
            poses[slots[name]] = self.poses[self._slots[name]]
            seen[slots[name]] = self.seen[self._slots[name]]
        self._slots, self.poses, self.seen = slots, poses, seen

    def others_near(self, distance: float) -> np.ndarray:
        """Returns the objects within `distance` of the ego, nearest first."""
        return 1 + nearest(((self.poses[1:, -1, :2] - self.ego[:2]) ** 2).sum(-1), distance)
