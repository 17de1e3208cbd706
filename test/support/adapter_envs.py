"""Each adapter as a TorchRL env again, through its library's interface, for the conformance suite.

A driver plays some games. `start` and `play` return, for each game, a dict of the very arrays that
the adapter handed out, so that an overwritten one shows.
"""

import numpy as np
import torch
from tensordict import TensorDict, stack
from torchrl.data import Binary, Categorical, Composite, Unbounded
from torchrl.envs import EnvBase

import torchrl_envs_ext


def outcome(observations, rewards=None, terminated=False, truncated=False):
    """One game's entries, from a list of its players' observations."""
    entries = {f"{i} {k}": v for i, each in enumerate(observations) for k, v in each.items()}
    flags = {"terminated": terminated, "truncated": truncated, "done": terminated or truncated}
    entries |= {name: np.array([flag]) for name, flag in flags.items()}
    return entries if rewards is None else entries | {"reward": np.array(rewards, np.float64)}


class Separate:
    """An adapter of one game, once for each game."""

    def __init__(self, name, games, **options):
        self.adapters = [
            getattr(torchrl_envs_ext, self.factory)(name, **options) for _ in range(games)
        ]


class PettingZoo(Separate):
    factory = "pettingzoo_env"

    def spaces(self):
        env = self.adapters[0]
        return [(env.observation_space(a), env.action_space(a)) for a in env.possible_agents]

    def start(self, seed, mask):
        return [outcome(env.reset(seed)[0].values()) for env in self.adapters]

    def play(self, actions):
        for env, chosen in zip(self.adapters, actions, strict=True):
            step = env.step(dict(zip(env.possible_agents, chosen, strict=True)))
            observations, rewards, terminated, truncated = (list(d.values()) for d in step[:4])
            yield outcome(observations, rewards, all(terminated), all(truncated))


class Gymnasium(Separate):
    factory = "gymnasium_env"

    def spaces(self):
        return [(self.adapters[0].observation_space, self.adapters[0].action_space)]

    def start(self, seed, mask):
        return [outcome([env.reset(seed=seed)[0]]) for env in self.adapters]

    def play(self, actions):
        for env, (action,) in zip(self.adapters, actions, strict=True):
            observation, reward, terminated, truncated, _ = env.step(action)
            yield outcome([observation], [reward], terminated, truncated)


class Vector:
    def __init__(self, name, games, **options):
        self.env = torchrl_envs_ext.gymnasium_vector_env(
            name, games, autoreset_mode="Disabled", **options
        )
        self.adapters = [self.env]

    def spaces(self):
        env = self.env
        return [(env.single_observation_space, env.single_action_space)] * env.num_players

    def games(self, observations, *results):
        for rows in np.arange(self.env.num_envs).reshape(self.env.num_games, -1):
            own = [{name: array[row] for name, array in observations.items()} for row in rows]
            paid = (
                [results[0][rows], *(flags[rows].all() for flags in results[1:])] if results else []
            )
            yield outcome(own, *paid)

    def start(self, seed, mask):
        options = None if mask is None else {"reset_mask": mask.repeat(self.env.num_players)}
        return self.games(self.env.reset(seed=seed, options=options)[0])

    def play(self, actions):
        return self.games(*self.env.step(actions.reshape(-1))[:4])


class SB3(Vector):
    """All its games must end together."""

    def __init__(self, name, games, **options):
        self.env = torchrl_envs_ext.sb3_vec_env(name, games, **options)
        self.adapters, self.restarted = [self.env], None

    def spaces(self):
        return [(self.env.observation_space, self.env.action_space)] * self.env.num_players

    def start(self, seed, mask):
        if seed is not None:
            self.env.seed(seed)
        return self.games(self.env.reset() if mask is None else self.restarted)

    def play(self, actions):
        observations, rewards, dones, infos = self.env.step(actions.reshape(-1))
        truncated = np.array([info["TimeLimit.truncated"] for info in infos])
        if dones.any():
            self.restarted, last = observations, [info["terminal_observation"] for info in infos]
            observations = {name: [each[name] for each in last] for name in observations}
        return self.games(observations, rewards, dones & ~truncated, truncated)


class AdapterEnv(EnvBase):
    """Leaves every promise to the adapter: it keeps no state but a seed for the next reset."""

    def __init__(self, driver, batch):
        super().__init__(batch_size=batch)
        self.driver, self.pending_seed, spaces = driver, None, driver.spaces()
        observations = {
            f"{i} {name}": Unbounded((*batch, *box.shape), dtype=getattr(torch, box.dtype.name))
            for i, (space, _) in enumerate(spaces)
            for name, box in space.items()
        }
        self.observation_spec = Composite(observations, shape=batch)
        self.action_spec = Categorical(int(spaces[0][1].n), (*batch, len(spaces)))
        self.reward_spec = Unbounded((*batch, len(spaces)), dtype=torch.float64)
        flag = Binary(1, (*batch, 1), dtype=torch.bool)
        flags = {name: flag.clone() for name in ("done", "terminated", "truncated")}
        self.done_spec = Composite(flags, shape=batch)

    @classmethod
    def make(cls, driver, name, num_envs=None, **options):
        return cls(driver(name, num_envs or 1, **options), (num_envs,) if num_envs else ())

    def __reduce_ex__(self, protocol):
        return type(self), (self.driver, self.batch_size)

    @property
    def worker_pids(self):
        return [pid for env in self.driver.adapters for pid in env.torchrl_env.worker_pids]

    def _set_seed(self, seed):
        self.pending_seed = seed

    def _gather(self, games):
        games = [TensorDict({k: torch.from_numpy(v) for k, v in game.items()}) for game in games]
        return stack(games) if self.batch_size else games[0]

    def _reset(self, tensordict, seed=None, **_):
        seed, self.pending_seed = self.pending_seed if seed is None else seed, None
        mask = None if tensordict is None else tensordict.get("_reset", None)
        return self._gather(self.driver.start(seed, None if mask is None else mask.numpy().ravel()))

    def _step(self, tensordict):
        actions = tensordict["action"].reshape(self.batch_size.numel(), -1).numpy()
        return self._gather(self.driver.play(actions))

    def close(self, *, raise_if_closed=True):
        for env in self.driver.adapters:
            env.close()
        self.is_closed = True
