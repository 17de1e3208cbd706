"""A user's TensorDict policy as a bot. Workers import torch only if they are sent one."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import pickle
import random
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import cloudpickle
import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase
from tensordict.nn import InteractionType, set_interaction_type

from torchrl_envs_ext.meltingpot.scenarios.bots import Act, Bot
from torchrl_envs_ext.meltingpot.scenarios.observations import BotObservations
from torchrl_envs_ext.meltingpot.scenarios.tile_ids import scenario_atlas
from torchrl_envs_ext.meltingpot.stock.blueprint import seeded_globals
from torchrl_envs_ext.protocol import Key
from torchrl_envs_ext.tiles.atlas import Atlas

_PICTURES = {"rgb": "RGB", "tiles": "TILES"}


@dataclasses.dataclass(frozen=True)
class PolicyOptions:
    """How policies are shown the game, and how they choose."""

    observations: str = "rgb"
    """The pictures of a policy that has no `in_keys` to name them."""
    only: Collection[str] | None = None
    """If given, the other observations are withheld."""
    float_dtype: torch.dtype | None = None
    deterministic: bool = False


class TorchBot(Bot):
    """A copy of the policy as it is now. Each episode starts from a fresh one."""

    def __init__(self, name: str, policy: Any, options: PolicyOptions) -> None:
        if not callable(policy):
            raise TypeError(
                f"The policy {name!r} must be a callable that takes a TensorDict, or a bot's "
                f"name; got {type(policy).__name__}. Read a checkpoint with load_policy(path)."
            )
        try:
            self._pickled = cloudpickle.dumps(policy)
        except Exception as error:
            raise TypeError(
                f"The policy {name!r} cannot be copied ({error}). It must not hold an open "
                "file, a lock or a running collector."
            ) from error
        self.name, self.options, self.identity = name, options, _fingerprint(policy)
        self.group, self.wanted = _interface(name, policy)
        self.frame_skip = getattr(policy, "frame_skip", 1)
        renderer = getattr(policy, "tile_renderer", None)
        self.atlas = renderer and Atlas(
            renderer.sprites.numpy(force=True), renderer.names, renderer.depth
        )

    def start(
        self, observations: BotObservations, players: Sequence[int], draws: random.Random
    ) -> Act:
        with _seeded(0, torch.device("cpu")):
            policy = pickle.loads(self._pickled)
        return _Play(self, policy, observations, players, draws).act


class _Play:
    """One episode of one policy."""

    def __init__(
        self,
        bot: TorchBot,
        policy: Any,
        observations: BotObservations,
        players: Sequence[int],
        draws: random.Random,
    ) -> None:
        self._bot, self._policy, self._observations = bot, policy, observations
        self._players, self._draws = players, draws
        self._device = torch.device("cpu")
        if isinstance(policy, torch.nn.Module):
            policy.eval()
            for tensor in itertools.chain(policy.parameters(), policy.buffers()):
                self._device = tensor.device
                break
        options = bot.options
        shown = [
            name for name in observations.names if options.only is None or name in options.only
        ]
        picture = _PICTURES[options.observations]
        self._names = bot.wanted or [picture if name == "RGB" else name for name in shown]
        for name in self._names:
            if ("RGB" if name == "TILES" else name) not in shown:
                raise ValueError(
                    f"The policy {bot.name!r} reads the observation {name!r}, but here it may "
                    f"see only {', '.join(shown)}. Train it on this substrate, with "
                    "permitted_only=True."
                )
        if "TILES" in self._names:
            self._atlas = bot.atlas or _atlas(observations.game.blueprint, observations.game.engine)
        self._data = TensorDict({}, [] if bot.group else [len(players)], device=self._device)
        if bot.group:
            self._data[bot.group] = TensorDict({}, [len(players)], device=self._device)

    def _observe(self, name: str) -> torch.Tensor:
        if name == "TILES":
            return torch.from_numpy(self._observations.tiles(self._players, self._atlas))
        value = torch.from_numpy(self._observations.read(name, self._players))
        if value.is_floating_point():
            value = value.to(self._bot.options.float_dtype or value.dtype)
        return value[:, None] if value.ndim == 1 else value

    def act(self) -> np.ndarray:
        bot, data, frame = self._bot, self._data, self._observations.game.frame
        if frame % bot.frame_skip:
            return self._actions
        own = data.get(bot.group) if bot.group else data
        seen = {name: self._observe(name) for name in self._names}
        own.set("observation", TensorDict(seen, own.batch_size, device=self._device))
        if frame <= bot.frame_skip:
            for level in (data, own):
                level.set("is_init", torch.full((*level.batch_size, 1), frame == 0))
        mode = (
            InteractionType.DETERMINISTIC if bot.options.deterministic else InteractionType.RANDOM
        )
        seed = self._draws.getrandbits(63)
        with _seeded(seed, self._device), torch.no_grad(), set_interaction_type(mode):
            try:
                result = self._policy(data)
            except Exception as error:
                error.add_note(
                    f"Raised by the policy {bot.name!r}, playing {len(self._players)} players. "
                    "The size of its group changes with the scenario and the draw."
                )
                raise
        if isinstance(result, TensorDictBase) and result is not data:
            data.update(result)
        self._actions: np.ndarray = self._checked(data.pop((*bot.group, "action"), None))
        if (upcoming := data.pop("next", None)) is not None:  # TorchRL's recurrent state.
            data.update(upcoming)
        return self._actions

    def _checked(self, action: Any) -> np.ndarray:
        count, choices = len(self._players), self._observations.actions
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


_atlas = functools.lru_cache(maxsize=8)(scenario_atlas)


@contextlib.contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Lends seeded generators and one thread, so that every process computes alike."""
    generators = [torch.default_generator]
    if device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    with seeded_globals(seed):
        states, threads = [g.get_state() for g in generators], torch.get_num_threads()
        try:
            if threads > 1:
                torch.set_num_threads(1)
            for generator in generators:
                generator.manual_seed(seed)
            yield
        finally:
            if threads > 1:
                torch.set_num_threads(threads)
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)


def _interface(name: str, policy: Any) -> tuple[Key, list[str]]:
    """Returns the policy's group, empty for none, and the observations that it names."""
    keys = [key if isinstance(key, tuple) else (key,) for key in getattr(policy, "in_keys", ())]
    if world := [key[0] for key in keys if key in (("RGB",), ("TILES",))]:
        raise ValueError(
            f"The policy {name!r} reads the world's picture, {world[0]!r}, which a player may "
            f'not see. Have it read (group, "observation", "{world[0]}").'
        )
    places = [(key, key.index("observation")) for key in keys if "observation" in key]
    groups = {key[:at] for key, at in places}
    if len(groups) > 1:
        raise ValueError(
            f"The policy {name!r} reads several groups, {sorted(groups)}. Pass one policy for "
            "each group, and say which roles it plays in names_by_role."
        )
    names = [key[at + 1 :] for key, at in places]
    return next(iter(groups), ("agents",)), sorted({n[0] for n in names}) if all(names) else []


def _fingerprint(policy: Any) -> str:
    """Names a policy by its type and weights, which are alike in every process."""
    digest = hashlib.sha256()
    if isinstance(policy, torch.nn.Module):
        for key, value in policy.state_dict().items():
            if isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value):
                digest.update(key.encode())
                digest.update(value.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return f"{getattr(policy, '__name__', type(policy).__name__)} {digest.hexdigest()[:16]}"
