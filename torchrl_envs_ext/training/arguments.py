"""A run's game and settings, as the plain values that its checkpoint keeps."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from torchrl_envs_ext import _checks, _pieces
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.folders.reading import is_path
from torchrl_envs_ext.meltingpot.rewards import shaping
from torchrl_envs_ext.meltingpot.scenarios.population import with_names
from torchrl_envs_ext.meltingpot.user_transform import check_maker, trial_parts
from torchrl_envs_ext.policies.game import GAME_ARGUMENTS
from torchrl_envs_ext.saving.state_format import plain
from torchrl_envs_ext.training.ppo import ALGORITHMS, PPO
from torchrl_envs_ext.training.settings import NAMES, NEEDS, TrainingSettings
from torchrl_envs_ext.training.start import Start

GAME = (*GAME_ARGUMENTS, "max_steps", "frame_skip", "downsample")
MACHINE = ("engine", "num_workers", "worker_timeout", "prefetch")
"""These leave the episodes as they are, so a resumed run may change them."""
PAST = "past"
_NOT_PLAIN = ("rules", "shaping", "transform", "network", "background", "init")


class Pieces(NamedTuple):
    """The user's own code. A checkpoint keeps only its names."""

    transform: Any
    network: Any
    algorithm: Any

    def read_pixels(self) -> bool:
        """A network does. The others may, unless they say that they do not."""
        parts = [] if self.transform is None else trial_parts(self.transform)
        parts += [] if self.algorithm is None else [self.algorithm]
        said = [_checks.flag("reads_pixels", getattr(p, "reads_pixels", True)) for p in parts]
        return self.network is not None or any(said)


class RunArguments:
    """Takes `train`'s arguments, and for a resumed run what its `stored` was.

    Attributes:
        stored: Plain values. A config or a folder is not stored, so its "substrate" is None.
        algorithm: A subclass of `PPO`.
        background: None, `PAST`, or a population of bots.
        start: What `init` gave, unless the run is resumed.
    """

    def __init__(
        self, substrate: Any, options: Mapping[str, Any], stored: Mapping[str, Any] | None = None
    ) -> None:
        for name in options:
            known = [*NAMES, *GAME, *MACHINE, *_NOT_PLAIN, "is_focal"]
            _checks.one_of("argument of train", name, known)
        self.machine = {name: options[name] for name in MACHINE if name in options}
        self.rules = options.get("rules")  # A checkpoint names no file to compile.
        self.pieces = pieces = _checked_pieces(options)
        init = options.get("init")
        start = None if init is None else Start(init, pieces.network)
        given = _stored_form(substrate, options, pieces, start)
        if stored:
            stored = dataclasses.asdict(TrainingSettings()) | dict(stored)
            _check_unchanged(given, stored)
        self.stored, self.start = {**given, **(stored or {})}, None if stored else start
        self.substrate = self._checked_substrate(substrate, bool(stored))
        self.background = self._checked_background(options.get("background"))
        if not stored:
            self._check_settings_matter()
        self.settings = TrainingSettings(**{n: self.stored[n] for n in NAMES if n in self.stored})
        self.stored |= dataclasses.asdict(self.settings)
        self.algorithm = pieces.algorithm or ALGORITHMS[self.settings.algorithm]

    def _checked_substrate(self, substrate: Any, resumed: bool) -> Any:
        if substrate is not None:
            return substrate
        if (name := self.stored.get("substrate")) is None:
            raise ValueError(
                "This run was started from a config or a folder. Pass that again."
                if resumed
                else "Name the substrate to train on; `torchrl-envs list meltingpot` has them."
            )
        # Only the user may name a folder, whose rules are compiled.
        return _checks.one_of("substrate", name, catalogue.substrates())

    def _checked_background(self, given: Any) -> Any:
        kept, is_focal = self.stored.get("background"), self.stored.get("is_focal")
        if (kept is None) != (is_focal is None):
            raise ValueError("background and is_focal go together: who fills which places.")
        if kept is None:
            return None
        if not isinstance(is_focal, list) or all(is_focal) or not any(is_focal):
            raise ValueError(
                "is_focal must list True for the places that learn and False for the "
                f"background's, with some of each; got {is_focal!r}."
            )
        if PAST in kept.values():
            if len(kept) > 1:
                raise ValueError('background="past" cannot be mixed with others. Pass it alone.')
            return PAST
        if given is None and None in kept.values():
            raise ValueError("This run has policies as its `background`. Pass them again.")
        return kept if given is None else given

    def _check_settings_matter(self) -> None:
        for name in {"pool_size", "pool_frames"} & self.stored.keys():
            if self.background is not PAST:
                raise ValueError(f'{name} needs background="past".')
        for name, needed in NEEDS.items():
            if self.stored.get(name) and not self.stored.get(needed):
                raise ValueError(f"{name} needs `{needed}` above 0. Set that, or leave this out.")
        if self.pieces.network and "cell_features" in self.stored:
            raise ValueError(
                "cell_features is for the built-in network. Leave it or `network` out."
            )

    def hyperparameters(self) -> dict[str, Any]:
        """Returns `stored` with its lists and dicts as JSON, since TensorBoard takes neither."""
        return {
            name: json.dumps(value) if isinstance(value, list | dict) else value
            for name, value in self.stored.items()
        }


def _checked_pieces(options: Mapping[str, Any]) -> Pieces:
    algorithm = options.get("algorithm")
    if isinstance(algorithm, str) or algorithm is PPO:
        algorithm = None
    if algorithm is not None and not (isinstance(algorithm, type) and issubclass(algorithm, PPO)):
        raise TypeError(
            f'algorithm must be "ippo", "mappo" or a subclass of PPO; got {algorithm!r:.60}.'
        )
    if (transform := options.get("transform")) is not None:
        check_maker(transform)
    return Pieces(transform, options.get("network"), algorithm)


def _stored_form(
    substrate: Any, options: Mapping[str, Any], pieces: Pieces, start: Start | None
) -> dict[str, Any]:
    given = {
        name: value
        for name, value in options.items()
        if name not in (*MACHINE, *_NOT_PLAIN) and value is not None
    }
    if isinstance(algorithm := given.get("algorithm"), type):
        given["algorithm"] = "mappo" if algorithm.centralised else "ippo"  # type: ignore[attr-defined]
    given = plain(given)
    given |= {f"own_{k}": _pieces.name_of(v) for k, v in pieces._asdict().items() if v is not None}
    if (reshaping := options.get("shaping")) is not None:
        given["shaping"] = _plain_shaping(reshaping)
    if (background := options.get("background")) is not None:
        named = with_names(background).items()  # An env's state tells policies apart.
        given["background"] = {str(k): str(v) if isinstance(v, str) else None for k, v in named}
    if substrate is not None:
        is_name = isinstance(substrate, str) and not is_path(substrate)
        given["substrate"] = str(substrate) if is_name else None
    if start is not None:
        given["init"] = start.digest
        for name, value in start.settings().items():
            if given.setdefault(name, value) != value:
                raise ValueError(f"init was trained with {name}={value!r}. Leave out {name}.")
    return given


def _check_unchanged(given: Mapping[str, Any], stored: Mapping[str, Any]) -> None:
    for name in Pieces._fields:
        if (kept := stored.get(f"own_{name}")) and f"own_{name}" not in given:
            raise ValueError(
                f"This run has the {name} {kept}, and a checkpoint holds no code. Pass it again as "
                f"`{name}`; on the command line, --{name} FILE.py:{kept}."
            )
    for key, value in given.items():
        if value != (kept := stored.get(key)):
            name = key.removeprefix("own_")
            fix = f"Leave out {name}" if name == key or kept is None else "Pass that one"
            raise ValueError(
                f"This run has {name}={kept!r:.200}. {fix} to resume it, or start another run."
            )


def _plain_shaping(given: Any) -> dict[str, Any]:
    kind = type(shaping.checked_shaping(given))
    if kind.__module__ != shaping.__name__:
        raise TypeError(
            f"A checkpoint holds no code, so it cannot keep a {kind.__name__}. Pass one of "
            f"{', '.join(shaping.__all__)} itself, or pass its class as `transform`."
        )
    return {"name": kind.__name__, **given.arguments()}
