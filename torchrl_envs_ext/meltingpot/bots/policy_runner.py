"""What the ways of running a user's policy have in common: when it acts, sees and draws."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import torch

from torchrl_envs_ext.meltingpot.bots.base import BotRunner, Memory
from torchrl_envs_ext.meltingpot.bots.observations import BotObservations, BotSlot
from torchrl_envs_ext.meltingpot.bots.policy_traits import PolicyTraits
from torchrl_envs_ext.meltingpot.bots.tile_ids import scenario_atlas
from torchrl_envs_ext.protocol import Failures
from torchrl_envs_ext.tiles.atlas import Atlas

_game_atlas = functools.lru_cache(maxsize=8)(scenario_atlas)


class PolicyRunner(BotRunner):
    """Calls `act` for the slots whose turn it is, each with a new `seed`."""

    def __init__(self, traits: PolicyTraits, observations: BotObservations) -> None:
        super().__init__(observations)
        self.traits = traits

    @functools.cached_property
    def names(self) -> list[str]:
        """The observations that the policy is given."""
        traits, only = self.traits, self.traits.options.only
        only = only and {*only, *self.observations.blueprint.added_observations}
        shown = [name for name in self.observations.names if only is None or name in only]
        if self.observations.transformed:
            shown = self.observations.transformed.observation_names
        elif traits.game and traits.game.transform:
            raise ValueError(
                f"The policy {traits.name!r} was trained on what the transform "
                f"{traits.game.transform} made of its observations. Pass that as `transform` to "
                "evaluate or cross_play. As a scenario's background, it cannot have it."
            )
        for name in traits.wanted:
            if ("RGB" if name == "TILES" else name) not in shown:
                raise ValueError(
                    f"The policy {traits.name!r} reads the observation {name!r}, but here it may "
                    f"see only {', '.join(shown)}. Train it on this substrate, with "
                    "permitted_only=True."
                )
        return traits.wanted or ["TILES" if n == "RGB" and traits.reads_tiles else n for n in shown]

    @functools.cached_property
    def _atlas(self) -> Atlas:
        games = self.observations
        return self.traits.atlas or _game_atlas(games.blueprint, games.engine)

    def start(self, slot: BotSlot) -> None:
        _ = self.names  # A policy that reads what it may not is refused at the reset.

    def play(self, rows: np.ndarray, actions: np.ndarray) -> Failures:
        due = (rows & (self.observations.frames % self.traits.frame_skip == 0)).nonzero()[0]
        slots = [self.slots[row] for row in due.tolist() if row in self.slots]
        for slot in slots:
            slot.seed = slot.draws.getrandbits(63)
        return self.act(slots, actions) if slots else {}

    def load(self, row: int, saved: Memory) -> None:
        turns = -(-int(self.observations.frames[row]) // self.traits.frame_skip)
        self.slots[row].draws.getrandbits(64 * turns)  # A seed of 63 bits uses up 64.

    def observe(self, name: str, rows: np.ndarray, players: np.ndarray) -> torch.Tensor:
        """Returns a new tensor on the CPU, with an entry for each row and player."""
        games, factor = self.observations, self.traits.downsample
        if games.transformed:
            atlas = self._atlas if name == "TILES" else None
            return games.transformed.observe(name, rows, players, atlas)
        if name == "TILES":
            value = torch.from_numpy(games.tiles_each(rows, players, self._atlas))
        elif name == "RGB" and factor > 1:
            value = torch.from_numpy(games.thumbnails_each(rows, players, factor))
        else:
            value = torch.from_numpy(games.read_each(name, rows, players))
        if value.is_floating_point():
            value = value.to(self.traits.options.float_dtype or value.dtype)
        return value[:, None] if value.ndim == 1 else value

    def sample(self, logits: np.ndarray, slots: Sequence[BotSlot]) -> np.ndarray:
        """Returns what `Categorical(logits=...)` gives each slot after `manual_seed(slot.seed)`."""
        if not np.isfinite(logits.max(1)).all():
            raise ValueError(f"The policy {self.traits.name!r} gave logits that are not finite.")
        if self.traits.options.deterministic:
            return logits.argmax(1)
        # torch samples the greatest probability / wait.
        waits, generator = (
            torch.empty(logits.shape, dtype=torch.float32, device="cpu"),
            torch.Generator(),
        )
        for slot, own in zip(slots, waits.split([len(s.players) for s in slots]), strict=True):
            own.exponential_(generator=generator.manual_seed(slot.seed))
        return (logits - np.log(waits.numpy(), dtype=np.float64)).argmax(1)
