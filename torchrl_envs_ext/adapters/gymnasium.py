"""One player of Melting Pot as a Gymnasium env. Importing this registers "MeltingPot-v0"."""

from __future__ import annotations

import numbers
import warnings
from typing import Any

import gymnasium
import torch
from tensordict import TensorDictBase
from tensordict.nn import TensorDictModuleBase
from torchrl.envs import ExplorationType, set_exploration_type

from torchrl_envs_ext import _checks
from torchrl_envs_ext.adapters._match import Match
from torchrl_envs_ext.adapters._numpy_env import Observation
from torchrl_envs_ext.saving.snapshot import Snapshot
from torchrl_envs_ext.screens import METADATA, check_mode

__all__ = ["FocalPlayerEnv"]


class FocalPlayerEnv(gymnasium.Env):
    """The other players are part of the environment. See `gymnasium_env`.

    Attributes:
        player: The name of the player that the actions move.
        torchrl_env: The env underneath, for `action_names`, `events()` and the like.
    """

    metadata = METADATA

    def __init__(
        self,
        name: Any,
        *,
        player: int | str = 0,
        others: Any = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        if others is not None and not callable(others):
            raise TypeError(
                "others must be None, a function from a player's observation to its action, or "
                f"a TensorDictModule; got {others!r}."
            )
        check_mode("render_mode", render_mode)
        self._match = match = Match(name, options)
        self.torchrl_env, self.render_mode, self._policy = match.env, render_mode, others
        label = f"player_{player}" if isinstance(player, numbers.Integral) else player
        self.player = _checks.one_of("player", label, match.seats)
        self._others = [other for other in match.seats if other != self.player]
        if others is not None and not self._others:
            warnings.warn(
                f"`others` moves no one: {self.player} is the only player who is not a bot.",
                stacklevel=3,
            )
        if others is None and self._others and "NOOP" not in match.env.action_names:
            raise ValueError("No action is NOOP, so the others cannot be idle. Pass `others`.")
        self.observation_space = match.observation_space(self.player)
        self.action_space = match.action_space()
        self._draws = torch.Generator()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Starts the next episode, or the first of `seed`. `options` may name a "variant"."""
        self._match.reset(seed, options)
        super().reset(seed=None if seed is None else int(seed))
        self._draws.manual_seed(self.torchrl_env.episode_seed)
        return self._begin()

    def snapshot(self) -> Snapshot:
        """Returns the present moment, with the memory and the draws of a policy in `others`."""
        return self._match.snapshot(draws=self._draws.get_state())

    def restore(
        self, snapshot: Snapshot, reseed: bool = False
    ) -> tuple[Observation, dict[str, Any]]:
        """Goes back to a snapshot, and returns what `reset` does."""
        kept = self._match.restore(snapshot, reseed)
        if "draws" in kept and not reseed:
            self._draws.set_state(kept["draws"])
        return self._begin()

    def _begin(self) -> tuple[Observation, dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        return self._match.observation(self.player), self._match.info(self.player)

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        match, player = self._match, self.player
        action = match.checked(player, action)  # Before the others think, and draw numbers.
        data = match.data.copy()
        rewards = match.step({**self._other_actions(data), player: action}, data)
        if self.render_mode == "human":
            self.render()
        return match.observation(player), rewards[player], *match.ending(), match.info(player)

    def _other_actions(self, data: TensorDictBase) -> dict[str, Any]:
        match = self._match
        if self._policy is None:
            return {other: match.env.action_names.index("NOOP") for other in self._others}
        if not isinstance(self._policy, TensorDictModuleBase):
            return {other: self._policy(match.observation(other)) for other in self._others}
        # The policy samples from the episode's seed, and leaves the learner's generator alone.
        with torch.random.fork_rng([]), torch.no_grad():
            torch.set_rng_state(self._draws.get_state())
            with set_exploration_type(ExplorationType.RANDOM):
                data.update(self._policy(data))
            self._draws.set_state(torch.get_rng_state())
        for key in match.env.action_keys:
            if data.get(key, None) is None:
                raise ValueError(f"The policy in `others` must write {key}, and did not.")
        return {name: data[group, "action"][place] for name, (group, place) in match.seats.items()}

    def render(self) -> Any:
        """Returns or shows the world, as `render_mode` says."""
        return self._match.render(self.render_mode, self.metadata["render_fps"])

    def close(self) -> None:
        self._match.close()


gymnasium.register("MeltingPot-v0", entry_point=f"{__name__}:FocalPlayerEnv")
gymnasium.register("Crafter-v0", entry_point=f"{__package__}.crafter_gymnasium:CrafterGymEnv")
