"""Populations: the bots that may fill each role, drawn anew for every episode."""

from __future__ import annotations

import dataclasses
import functools
import os
import random
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot import catalogue as substrates
from torchrl_envs_ext.meltingpot.bots import scripted
from torchrl_envs_ext.meltingpot.bots.base import Bot, Memory, NoopBot, RandomBot
from torchrl_envs_ext.meltingpot.bots.catalogue import NOOP_BOT, bot_configs
from torchrl_envs_ext.meltingpot.bots.observations import BotObservations, BotSlot
from torchrl_envs_ext.meltingpot.bots.saved_models.bot import StockBot
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.policies import pretrained
from torchrl_envs_ext.pool.shard import without
from torchrl_envs_ext.protocol import Episode, Failures

NamesByRole = Mapping[str, Collection[str]]


def by_name(policies: Any) -> Mapping[str, Any]:
    """Like `with_names`, and loads the pretrained agents. Other text names a ready bot."""
    return {
        name: _agent(policy) if pretrained.is_meant_by(policy) else policy
        for name, policy in with_names(policies).items()
    }


@functools.cache  # Bots copy their policies, so nothing changes it.
def _agent(name: str) -> Any:
    from torchrl_envs_ext.policies.checkpoint import load_policy  # It imports torch.

    return load_policy(name)


def with_names(policies: Any) -> Mapping[str, Any]:
    """Names one policy, or those of a list."""
    if not isinstance(policies, Mapping):
        listed = policies if isinstance(policies, list | tuple) else [policies]
        policies = {p if isinstance(p, str) else f"policy_{i}": p for i, p in enumerate(listed)}
    if not policies or not all(isinstance(name, str) for name in policies):
        raise ValueError("A population is a policy, a list of some, or a dict of some by name.")
    return policies


def make_bots(policies: Any, **options: Any) -> dict[str, Bot]:
    """Names and copies one policy, a list or a dict of them."""
    bots: dict[str, Bot] = {}
    for name, policy in by_name(policies).items():
        if isinstance(policy, Mapping):  # A population among others.
            bots |= {f"{name}/{n}": bot for n, bot in make_bots(policy, **options).items()}
        else:
            bots[name] = _make_bot(name, policy, options)
    return bots


def named_bot(name: str) -> Bot:
    """Returns "random", "noop_bot" or another stock bot."""
    for kind in (NoopBot, RandomBot):
        if name == kind.identity:
            return kind()
    if name not in bot_configs() and os.path.isfile(name):
        raise ValueError(f"{name} is a file, and text names a bot. Pass load_policy({name!r}).")
    return StockBot(_checks.one_of("bot", name, [*bot_configs(), NOOP_BOT, RandomBot.identity]))


def _make_bot(name: str, policy: Any, options: Mapping[str, Any]) -> Bot:
    if isinstance(policy, Bot):
        return policy
    if isinstance(policy, str):
        return scripted.ScriptedBot(policy) if scripted.is_meant_by(policy) else named_bot(policy)
    from torchrl_envs_ext.meltingpot.bots.policy_traits import PolicyOptions
    from torchrl_envs_ext.meltingpot.bots.torch_bot import TorchBot

    return TorchBot(name, policy, PolicyOptions(**options))


def check_roles_used(names_by_role: NamesByRole | None, side: str, roles: Iterable[str]) -> None:
    """Refuses a misspelt role. An unused one only warns: one dict may serve many scenarios."""
    roles = sorted(set(roles))
    for role in names_by_role or ():
        if role not in roles:
            _checks.one_of("role", role, substrates.roles())
            warnings.warn(
                f"No {side} player has the role {role!r}, so listing policies for it has no "
                f"effect. The {side} roles are {', '.join(roles)}.",
                RuntimeWarning,
                stacklevel=3,
            )


def checked_flags(is_focal: Any, players: int) -> tuple[bool, ...]:
    flags = np.asarray(is_focal)
    if flags.dtype != bool or flags.shape != (players,):
        raise ValueError(
            f"is_focal must hold True or False for each of the substrate's {players} players, "
            f"got {is_focal!r}."
        )
    return tuple(flags.tolist())


def made_for(role: str, bots: Mapping[str, Bot]) -> list[str]:
    """Returns the names of those that play a role by default."""
    if names := [name for name, bot in bots.items() if bot.roles is None or role in bot.roles]:
        return names
    raise ValueError(
        f"None of {', '.join(bots)} was trained for the role {role!r}. Add a policy that was, or "
        "say who plays each role in names_by_role."
    )


class Population:
    """Some of a game's players, and the bots that each may be.

    Args:
        side: "focal" or "background". The two draw independently.
        roles: The role of each player, by its index in the game.
        bots: The bots, by name.
        names_by_role: The bots that may fill each role; by default all that were made for it.
    """

    def __init__(
        self,
        side: str,
        roles: Mapping[int, str],
        bots: Mapping[str, Bot],
        names_by_role: NamesByRole | None = None,
    ) -> None:
        if names_by_role is None:
            names_by_role = {role: made_for(role, bots) for role in roles.values()}
        if not isinstance(names_by_role, Mapping):
            raise ValueError(f"names_by_role must be a dict, got {names_by_role!r}.")
        self.side, self.choices = side, dict[int, list[str]]()
        for player, role in roles.items():
            names = names_by_role.get(role)
            if not names or isinstance(names, str) or not isinstance(names, Iterable):
                raise ValueError(
                    f"names_by_role must list the policies for the {side} role {role!r}, out of "
                    f"{sorted(bots)}; got {names!r}."
                )
            self.choices[player] = sorted({_checks.one_of("policy", n, bots) for n in names})
        self.players = list(self.choices)
        self.bots = {name: bots[name] for names in self.choices.values() for name in names}

    @property
    def needs_workers(self) -> bool:
        return any(bot.needs_workers for bot in self.bots.values())

    @property
    def memory_format(self) -> str | None:
        """Names the form of `Teams.save`; None if some bot's memory cannot be saved."""
        formats = [self.bots[name].memory_format for name in sorted(self.bots)]
        return None if None in formats else repr(formats)

    def check_game(self, blueprint: Blueprint, engine: str) -> None:
        for bot in self.bots.values():
            bot.check_game(blueprint, engine)

    def identity(self) -> list[list[str]]:
        return [[self.bots[name].identity for name in names] for names in self.choices.values()]

    def _options(self, draws: random.Random) -> list[list[str]]:
        """Returns the bots that each player may be in one episode."""
        return list(self.choices.values())

    def draw(self, episode: Episode, row: int) -> tuple[list[str], dict[str, BotSlot]]:
        """Returns each player's bot, uniformly and with replacement, and each bot's slot."""
        # Saved states rely on these draws: they must never change.
        draws = random.Random(f"{self.side}/{episode.stream}/{episode.index}")
        names = [names[int(draws.random() * len(names))] for names in self._options(draws)]
        slots = {}
        for name in sorted(set(names)):
            players = tuple(p for p, n in zip(self.players, names, strict=True) if n == name)
            slots[name] = BotSlot(row, players, draws.getrandbits(64))
        return names, slots


class Teams:
    """A population's draws for the episodes of a batch.

    Attributes:
        names: By row, the bot of each of the population's players.
    """

    def __init__(self, population: Population, observations: BotObservations) -> None:
        self.population, self.names = population, dict[int, list[str]]()
        self._runners = {name: bot.join(observations) for name, bot in population.bots.items()}

    def start(self, row: int, episode: Episode) -> None:
        for runner in self._runners.values():
            runner.leave(row)
        self.names[row], slots = self.population.draw(episode, row)
        for name, slot in slots.items():
            self._runners[name].enter(slot)

    def act(self, rows: np.ndarray, actions: np.ndarray) -> Failures:
        """Writes its players' entries of the whole batch's `actions`, in the rows of a mask."""
        failures: Failures = {}
        for runner in self._runners.values():
            if runner.slots:
                due = without(rows, failures)
                try:
                    failures |= runner.play(due, actions)
                except Exception as error:
                    failures |= dict.fromkeys(runner.places(due)[0].tolist(), error)
        return failures

    def save(self, row: int) -> list[Memory]:
        """Returns what each of the row's bots remembers."""
        return [self._runners[name].save(row) for name in sorted({*self.names[row]})]

    def load(self, row: int, saved: Iterator[Memory]) -> None:
        """Takes what `save` gave, once the row has been started."""
        for name in sorted({*self.names[row]}):
            self._runners[name].load(row, next(saved))


@dataclasses.dataclass(frozen=True)
class ScenarioSpec:
    """A substrate's players: their roles, which are focal, and the others' stock bots."""

    substrate: Any
    roles: Sequence[str]
    is_focal: Sequence[bool]
    bots_by_role: NamesByRole

    @classmethod
    def of(cls, config: Any) -> ScenarioSpec:
        """Copies a stock `ScenarioConfig` into plain values, which pickle without stock."""
        bots = {role: sorted(names) for role, names in config.bots_by_role.items()}
        return cls(config.substrate, tuple(config.roles), tuple(config.is_focal), bots)

    def side(self, focal: bool) -> dict[int, str]:
        """Returns the roles of the focal players, or of the others, by index."""
        return {i: role for i, role in enumerate(self.roles) if self.is_focal[i] == focal}

    def background(
        self, bots: Mapping[str, Bot] | None = None, names_by_role: NamesByRole | None = None
    ) -> Population:
        """Returns the background population: `bots`, or else the stock ones."""
        roles = self.side(False)
        if bots is None:
            names_by_role = self.bots_by_role
            names = {name for role in roles.values() for name in names_by_role.get(role, ())}
            bots = {name: named_bot(name) for name in sorted(names)}
        return Population("background", roles, bots, names_by_role)
