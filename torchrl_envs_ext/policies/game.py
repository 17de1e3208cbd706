"""The game that a policy was built for, as the plain values that its checkpoint keeps."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

from torchrl_envs_ext.saving.state_format import plain

GAME_ARGUMENTS = (
    "roles",
    "num_players",
    "ascii_map",
    "component_overrides",
    "prefab_overrides",
    "add_components",
    "variants",
    "variant_weights",
)


@dataclasses.dataclass(frozen=True)
class TrainedGame:
    """`MeltingpotEnv(game.substrate, **game.arguments)` builds it again.

    Attributes:
        substrate: A stock substrate's name. None if the game cannot be built from plain values,
            as a config cannot.
        arguments: The roles, map, overrides and variants. The roles may be the default ones.
        action_names: What each action does; None if that was not recorded.
        rules_digest: That of the user's rules, which must then be passed again.
        folder: For a game of the user's own, its folder's name.
        transform: The name of the transform that made its observations, if one did.
    """

    substrate: str | None = None
    arguments: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    action_names: tuple[str, ...] | None = None
    rules_digest: str | None = None
    folder: str | None = None
    transform: str | None = None

    @classmethod
    def of(cls, env: Any) -> Self:
        """Returns the game of a Melting Pot env, which may have transforms."""
        env = getattr(env, "base_env", env)
        if not hasattr(env, "substrate_name"):  # A wrapper cannot tell what it was given.
            return cls()
        actions = tuple(env.action_names)
        try:
            recipe = plain(env._state_recipe())
        except TypeError:  # An override that is no plain value.
            return cls(action_names=actions)
        if "variant_weights" in recipe:
            recipe["variant_weights"] = json.loads(recipe["variant_weights"])
        if recipe.get("scenario"):  # Its players are for all of the substrate's scenarios.
            for game in recipe.get("variants", [recipe]):
                del game["roles"]
        return cls.from_arguments(recipe, actions)

    @classmethod
    def from_arguments(
        cls, given: Mapping[str, Any], action_names: Sequence[str] | None = None
    ) -> Self:
        """Picks the game out of plain values that name a "substrate", among other things."""
        actions = None if action_names is None else tuple(action_names)
        digest, folder = given.get("rules_digest"), given.get("folder")
        if given["substrate"] is None and folder is None:
            return cls(action_names=actions, rules_digest=digest)
        arguments = {name: given[name] for name in GAME_ARGUMENTS if given.get(name)}
        return cls(given["substrate"], arguments, actions, digest, folder)

    def to_dict(self) -> dict[str, Any]:
        actions = None if self.action_names is None else list(self.action_names)
        own = {
            name: vars(self)[name]
            for name in ("rules_digest", "folder", "transform")
            if vars(self)[name]
        }
        return {"substrate": self.substrate, **self.arguments, "action_names": actions, **own}

    def check_rules(self, digest: str | None, whose: str) -> None:
        """Refuses a game with other rules than the user's own that it was trained under."""
        if self.rules_digest not in (None, digest):
            raise ValueError(
                f"{whose} was trained under rules of your own, and this game has "
                f"{'other ones' if digest else 'none'}. Pass that file as it was in training."
            )
