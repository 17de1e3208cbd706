"""The TensorDict that a policy is given, and the actions that are taken from it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase
from tensordict.nn import InteractionType, set_interaction_type

from torchrl_envs_ext.meltingpot.bots.copied_policy import CopiedPolicy
from torchrl_envs_ext.meltingpot.bots.isolation import seeded
from torchrl_envs_ext.meltingpot.bots.observations import BotObservations, BotSlot
from torchrl_envs_ext.meltingpot.bots.tile_ids import scenario_atlas

_PICTURES = {"rgb": "RGB", "tiles": "TILES"}
_atlas = functools.lru_cache(maxsize=8)(scenario_atlas)


class PolicyCalls:
    """How one bot's policy is called in one batch of games.

    Attributes:
        policy: A copy that no episode owns.
        names: The observations that it is given.
    """

    def __init__(self, bot: CopiedPolicy, observations: BotObservations) -> None:
        self._bot, self._observations = bot, observations
        self.policy, self.device = bot.copy(), torch.device("cpu")
        if isinstance(self.policy, torch.nn.Module):
            for tensor in itertools.chain(self.policy.parameters(), self.policy.buffers()):
                self.device = tensor.device
                break
        only, picture = bot.options.only, _PICTURES[bot.options.observations]
        shown = [name for name in observations.names if only is None or name in only]
        self.names = bot.wanted or [picture if name == "RGB" else name for name in shown]
        for name in self.names:
            if ("RGB" if name == "TILES" else name) not in shown:
                raise ValueError(
                    f"The policy {bot.name!r} reads the observation {name!r}, but here it may "
                    f"see only {', '.join(shown)}. Train it on this substrate, with "
                    "permitted_only=True."
                )
        if "TILES" in self.names:
            self._atlas = bot.atlas or _atlas(observations.blueprint, observations.engine)

    def blank(self, players: int) -> TensorDict:
        """Returns what an episode starts with."""
        group = self._bot.group
        data = TensorDict({}, [] if group else [players], device=self.device)
        return data.set(group, TensorDict({}, [players], device=self.device)) if group else data

    def observe(self, name: str, seats: Sequence[BotSlot]) -> torch.Tensor:
        """Returns a new tensor, with one entry for each player of each seat."""
        if name == "TILES":
            value = torch.from_numpy(self._observations.tiles(seats, self._atlas))
        elif name == "RGB" and self._bot.downsample > 1:
            value = torch.from_numpy(self._observations.thumbnails(seats, self._bot.downsample))
        else:
            value = torch.from_numpy(self._observations.read(name, seats))
        if value.is_floating_point():
            value = value.to(self._bot.options.float_dtype or value.dtype)
        return (value[:, None] if value.ndim == 1 else value).to(self.device)

    def call(self, policy: Any, data: TensorDict, seen: Mapping[str, Any], frame: int) -> Any:
        """Returns the action that the policy wrote, and leaves its memory in `data`."""
        bot = self._bot
        own = data.get(bot.group) if bot.group else data
        own.set("observation", TensorDict(seen, own.batch_size, device=self.device))
        if frame <= bot.frame_skip:
            for level in (data, own):
                level.set("is_init", torch.full((*level.batch_size, 1), frame == 0))
        kinds = InteractionType
        with set_interaction_type(
            kinds.DETERMINISTIC if bot.options.deterministic else kinds.RANDOM
        ):
            try:
                result = policy(data)
            except Exception as error:
                error.add_note(
                    f"Raised by the policy {bot.name!r}, playing {len(own)} players. "
                    "The size of its group changes with the scenario and the draw."
                )
                raise
        if isinstance(result, TensorDictBase) and result is not data:
            data.update(result)
        action = data.pop((*bot.group, "action"), None)
        if (upcoming := data.pop("next", None)) is not None:  # TorchRL's recurrent state.
            data.update(upcoming)
        return action

    def call_alone(self, policy: Any, data: TensorDict, seat: BotSlot) -> np.ndarray:
        """Returns one seat's actions. Every faster way must give these."""
        seen = {name: self.observe(name, [seat]) for name in self.names}
        with seeded(seat.seed, self.device), torch.no_grad():
            action = self.call(policy, data, seen, int(self._observations.frames[seat.row]))
        return self.checked(action, len(seat.players))

    def checked(self, action: Any, count: int) -> np.ndarray:
        choices = self._observations.actions
        got = "nothing"
        if isinstance(action, torch.Tensor):
            values = action.numpy(force=True)
            one_hot = np.eye(choices)[values.argmax(-1)] if values.shape == (count, choices) else 0
            if np.ndim(one_hot) and (values == one_hot).all():
                return values.argmax(-1)
            if values.shape in ((count,), (count, 1)) and set(values.flat) <= set(range(choices)):
                return values.reshape(count).astype(np.int64)
            got = f"shape {values.shape}: {values.tolist()}"
        raise ValueError(
            f"The policy {self._bot.name!r} must write {(*self._bot.group, 'action')} for its "
            f"{count} players, as indices below {choices} or one-hot; it wrote {got}."
        )
