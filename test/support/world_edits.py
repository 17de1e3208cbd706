"""Makes random edits on both engines, and plays on."""

import collections

import numpy as np
import players
import torch
from both_engines import OPTIONS, assert_same, step

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot.errors import LuaError


def drawn_edit(env, kind, verb, draws):
    """Returns the arguments of `set_states` or `move`."""
    present = env.objects(kind)["mask"].numpy()
    share = draws.choice([0, 0.5]) if verb == "set_states" else 0
    where = draws.random(len(present)) < share
    where[draws.integers(max(present.sum(), 1))] = True
    if verb == "set_states":
        states = env.objects(kind)["state"].numpy()
        count = len(env.object_states[kind])
        # The avatars' states have their numbers, so each has only some of the kind's.
        return (
            kind,
            draws.choice(
                [draws.integers(count), draws.choice(states[present] if present.any() else [0])],
                p=[0.8, 0.2],
            ),
            where,
        )
    near = env.objects("avatar")["position"].numpy()[draws.integers(env.n_agents)]
    size = np.array(env._blueprint.map_size(env.seeds[0]))
    return kind, (near + draws.integers(-2, 3, 2)).clip(1, size - 2), where


class EditedPair:
    """Attributes: seen: How often edits were made or refused, and the rules then raised."""

    def __init__(self, game, seed, **options):
        options = {**OPTIONS, "seed": seed, **options}
        self.envs = [MeltingpotEnv(game, engine=e, **options) for e in ("native", "lua")]
        self.draws, self.seen = np.random.default_rng(seed), collections.Counter()
        self._policy = players.policy("mixed", self.envs[0], seed)
        self.reset()

    def reset(self):
        self._show([env.reset() for env in self.envs], "after a reset")
        self.history = []

    def _show(self, results, where):
        self.data, (native, lua) = results, self.envs
        where += f", at frame {lua.num_cycles}, after {getattr(self, 'history', [])[-3:]}"
        assert_same(native, results[0], lua, results[1], where, False)

    def check_objects(self, kinds):
        for kind in kinds:
            ours, theirs = (env.objects(kind) for env in self.envs)
            assert (ours == theirs).all(), f"{kind} differs after {self.history[-3:]}"

    def play(self, frames):
        for _ in range(frames):
            action = torch.as_tensor(self._policy(self.envs[0], self.data[0])).long()
            results = [
                step(env, data, action) for env, data in zip(self.envs, self.data, strict=True)
            ]
            errors = [each for each in results if isinstance(each, LuaError)]
            assert len(errors) != 1, (
                f"only one engine raised after {self.history[-3:]}: {errors[0]}"
            )
            if not errors:
                self._show(results, "in play")
            if errors or results[0]["done"]:
                self.seen["raised"] += bool(errors)
                return self.reset()

    def edit(self, kind, verb):
        kind, value, where = drawn_edit(self.envs[0], kind, verb, self.draws)
        shown = self.envs[0].object_states[kind][value] if verb == "set_states" else value.tolist()
        self.history.append(
            (self.envs[0].num_cycles, kind, shown, np.flatnonzero(where)[:4].tolist())
        )
        results = []
        for env in self.envs:
            try:
                results.append(getattr(env, verb)(kind, value, where))
            except ValueError as error:
                results.append(error)
        errors = [each for each in results if isinstance(each, ValueError)]
        assert len(errors) != 1, f"only one engine refused {self.history[-3:]}: {results}"
        self.seen["refused" if errors else "made"] += 1
        if errors:
            self.history.pop()
        self._show([env.observe() for env in self.envs] if errors else results, "at an edit")
        self.check_objects([kind, "avatar"])

    def close(self):
        for env in self.envs:
            env.close()
