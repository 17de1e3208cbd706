"""Seeded players that make things happen in any substrate."""

import itertools

import numpy as np

MOVES = ("FORWARD", "BACKWARD", "STEP", "TURN")


def random_actions(names, players, seed):
    rng = np.random.default_rng(seed)
    while True:
        yield from rng.integers(len(names), size=(100, players))


def lively_actions(names, players, seed):
    """Yields actions that walk far, turn now and then, and use every other action a lot."""
    rng = np.random.default_rng(seed)
    moves = np.array([name.startswith(MOVES) for name in names])
    while True:
        weights = rng.dirichlet(np.full(len(names), 0.7), players)
        weights[:, names.index("FORWARD")] += 0.3
        weights[:, ~moves] *= rng.choice([0.1, 1.0, 2.0], (players, 1))
        bounds = (weights / weights.sum(1, keepdims=True)).cumsum(1)[:, :-1]
        for _ in range(25):
            yield (rng.random((players, 1)) > bounds).sum(1)


class Seeker:
    """A script: pick a kind of cell in view, walk up to it, and use a tool on it or step in."""

    def __init__(self, names, seed):
        self._rng = np.random.default_rng(seed)
        self._forward, self._left, self._right = (
            names.index(name) for name in ("FORWARD", "TURN_LEFT", "TURN_RIGHT")
        )
        self._walks = [i for i, name in enumerate(names) if name.startswith(MOVES)]
        self._tools = [i for i in range(len(names)) if i not in self._walks]
        self._goal, self._patience, self._plan = 0, 0, []

    def act(self, tiles):
        """Returns the action for one player's view."""
        if not self._plan:
            self._plan = self._think(tiles.astype(np.int64) @ 257 ** np.arange(tiles.shape[-1]))
        return self._plan.pop(0)

    def _think(self, cells):
        rng, me = self._rng, (cells.shape[0] - 2, cells.shape[1] // 2)
        cells[me] = -1
        self._patience -= 1
        if self._patience <= 0:
            self._goal, self._patience = rng.choice(np.unique(cells)), 14
        rows, columns = np.nonzero(cells == self._goal)
        if self._goal < 0 or not len(rows):
            self._patience = 0
            return rng.choice([*self._walks, self._forward, self._forward], 4).tolist()
        nearest = (abs(rows - me[0]) + abs(columns - me[1])).argmin()
        ahead, aside = me[0] - rows[nearest], columns[nearest] - me[1]
        if (ahead, aside) == (1, 0):
            self._patience = 0
            uses = [rng.choice(self._tools)] * rng.choice([1, 1, 2, 6])
            return [*uses, self._forward] if rng.random() < 0.6 else uses
        if ahead > 1 or (ahead == 1 and aside):
            return [self._forward] * (1 if ahead < 4 else 2)
        return [self._left if aside < 0 else self._right]


STYLES = ("scripted", "biased", "random", "mixed")


def policy(style, env, seed):
    """Returns a function from an env with tiles, and its last output, to everyone's actions."""
    names, count = env.action_names, len(env.agent_names)
    if style == "mixed":
        styles, calls = [policy(each, env, seed) for each in STYLES[:3]], itertools.count()
        return lambda env, data: styles[next(calls) // 100 % 3](env, data)
    if style == "scripted":
        seekers = [Seeker(names, [seed, player]) for player in range(count)]
        return lambda _, data: np.array(
            list(map(Seeker.act, seekers, data["agents", "observation", "TILES"].numpy()))
        )
    actions = {"biased": lively_actions, "random": random_actions}[style](names, count, seed)
    return lambda *_: next(actions)
