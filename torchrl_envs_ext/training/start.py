"""`init=`: the checkpoint that a new run's weights start from."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from typing import Any

from torchrl_envs_ext import _pieces
from torchrl_envs_ext.meltingpot.bots.policy_traits import fingerprint
from torchrl_envs_ext.policies import checkpoint, pretrained
from torchrl_envs_ext.policies.network import PlayerNetwork
from torchrl_envs_ext.policies.policy import PlayerPolicy
from torchrl_envs_ext.policies.population import PlayerPopulation
from torchrl_envs_ext.saving.versions import check_version
from torchrl_envs_ext.training import folder
from torchrl_envs_ext.training.actor_critics import ActorCritics
from torchrl_envs_ext.training.roster import Roster

_SETTINGS = {"observations": "observations", "hidden": "hidden", "lstm": "memory"}


class Start:
    """Takes a path, a `PlayerPolicy` or a `PlayerPopulation`, and `train`'s `network`.

    Attributes:
        digest: Of the weights.
        config: That of the networks.
    """

    def __init__(self, given: Any, network: Any) -> None:
        if isinstance(given, str | os.PathLike):
            given = checkpoint.load_any_policy(given, None, network)
        if not isinstance(given, PlayerPolicy | PlayerPopulation):
            raise TypeError(
                f"init must be a checkpoint's path, or what load_policy gives; got {given!r:.60}."
            )
        self._members = dict(given) if isinstance(given, Mapping) else {"member": given}
        self._critics = _critics_in(given.training_state)
        weights = "".join(map(fingerprint, self._members.values()))
        self.digest = hashlib.sha256(weights.encode()).hexdigest()[:16]
        self.config = next(iter(self._members.values())).network.config
        if ("custom" in self.config) != (network is not None):
            own = "a network of your own" if network is None else "the built-in network"
            raise ValueError(f"init has {own}. Pass `network` as it was in its training.")

    def settings(self) -> dict[str, Any]:
        """Returns those that its networks fix."""
        names = _SETTINGS | ({} if "custom" in self.config else {"cell_features": "cell_features"})
        return {name: self.config.get(key, False) for name, key in names.items()}

    def load_into(self, networks: ActorCritics, roster: Roster) -> None:
        """A member gets the policy of its name, or else those for its roles in turn."""
        names, policies = list(self._members), list(self._members.values())
        for index, (name, roles) in enumerate(zip(roster.names, roster.roles, strict=True)):
            fitting = [
                i for i, p in enumerate(policies) if {*(roles or ())} <= {*(p.roles or roles or ())}
            ]
            if not fitting:
                raise ValueError(f"No policy of init was trained for the role of {name}.")
            turn = fitting[roster.roles[:index].count(roles) % len(fitting)]
            source = names.index(name) if name in names and names.index(name) in fitting else turn
            member = networks.members[index]
            _load(policies[source].network, member.network)
            critic = {k: v for k, v in member.state_dict().items() if not k.startswith("network.")}
            saved = {key: self._critics.get(f"members.{source}.{key}") for key in critic}
            if all(v is not None and v.shape == critic[key].shape for key, v in saved.items()):
                member.load_state_dict(saved, strict=False)


def _critics_in(state: Any) -> Mapping[str, Any]:
    """Returns the weights that `train` or a pretrained agent kept; none for another state."""
    if checkpoint.is_record_of(state):
        check_version("The training state of init", state["version"], folder.VERSION)
        return state["trainer"]["critics"]
    if checkpoint.is_record_of(state, pretrained.FORMAT):
        check_version("The record of init", state["version"], pretrained.VERSION)
        return state["critics"]
    return {}


def _load(source: PlayerNetwork, target: PlayerNetwork) -> None:
    def facts(network: PlayerNetwork) -> dict[str, Any]:
        config, renderer = network.config, network.tile_renderer
        return {
            "actions": network.game.action_names or target.game.action_names,
            "outputs": config["outputs"],
            "views": config["picture"][:2],
            "observations": config["vectors"],
            "sprites": renderer and renderer.sprites.numpy(force=True).tobytes(),
        }

    source.game.check_rules(target.game.rules_digest, "init")
    for (what, theirs), ours in zip(facts(source).items(), facts(target).values(), strict=True):
        if theirs != ours:
            shown = "" if what == "sprites" else f" ({theirs}, and here {ours})"
            raise ValueError(
                f"init was trained with other {what} than this game has{shown}. Train in its game, "
                "or leave it out."
            )
    name = target.config.get("custom", {}).get("name", "that is built in")
    with _pieces.blaming("network", name, "does not fit the weights of init"):
        target.load_state_dict(source.state_dict())
