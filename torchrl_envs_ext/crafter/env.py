"""The TorchRL envs for Crafter."""

from __future__ import annotations

import functools
import inspect
import numbers
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from tensordict import TensorDict

from torchrl_envs_ext import _checks
from torchrl_envs_ext.core.env import SimulatorEnv
from torchrl_envs_ext.core.outputs import Outputs
from torchrl_envs_ext.core.specs import Route
from torchrl_envs_ext.crafter import settings
from torchrl_envs_ext.crafter.recorder import CrafterRecorder
from torchrl_envs_ext.protocol import Layout

if TYPE_CHECKING:
    from torchrl_envs_ext.crafter.language import Language

__all__ = ["CrafterEnv", "CrafterWrapper"]


def _take_language(captions: bool, kwargs: dict[str, Any]) -> Language | None:
    """Removes the language arguments from `kwargs`, and builds what they describe."""
    from torchrl_envs_ext.crafter.language import Language

    given = {k: kwargs.pop(k) for k in inspect.signature(Language).parameters if k in kwargs}
    language = Language(**{name: value for name, value in given.items() if value is not None})
    if captions or language.has_goals:
        return language
    unused = [name for name, value in given.items() if value is not None and value is not False]
    if unused:
        raise ValueError(f"{unused[0]} has no effect without captions=True, task or goals.")
    return None


class _CrafterBase(SimulatorEnv):
    git_url = "https://github.com/danijar/crafter"
    libname = "crafter"

    def __init__(
        self,
        build: Callable[[], Any],
        view: tuple[int, int],
        size: settings.Size,
        reward: bool | str,
        *,
        grayscale: bool = False,
        frame_stack: int = 1,
        recorder: CrafterRecorder | None = None,
        captions: bool = False,
        **kwargs: Any,
    ) -> None:
        # These import Crafter, which is optional.
        from crafter import constants

        from torchrl_envs_ext.crafter.simulator import CrafterSimulator, Options

        self._view, self._size = view, settings.picture_size("size", size, view)
        frame_stack = _checks.integer("frame_stack", frame_stack, minimum=1)
        if not isinstance(reward, bool):
            _checks.one_of("reward", reward, ("game", "goal", "both"))
        self._language = language = _take_language(captions, kwargs)
        has_goals = language is not None and language.has_goals
        if reward is True:
            reward = "goal" if has_goals else "game"
        self._pays_game, self._pays_goals = reward in ("game", "both"), reward in ("goal", "both")
        if self._pays_goals and not has_goals:
            raise ValueError(f"reward={reward!r} needs goals. Pass task or goals.")
        if recorder is not None:
            if not isinstance(recorder, CrafterRecorder):
                raise TypeError(f"Pass recorder=CrafterRecorder(directory), not {recorder!r}.")
            recorder._prepare(view)
        fields = language.fields if language else {}
        options = Options(
            self._size, grayscale, frame_stack, kwargs.get("max_steps"), recorder, fields
        )
        super().__init__(functools.partial(CrafterSimulator, build, options), **kwargs)
        self._env = getattr(self._local_simulator, "env", None)
        self.recorder = recorder
        self.vocabulary = language.vocabulary if language else None
        self.action_names = tuple(constants.actions)
        self.inventory_names = tuple(constants.items)
        self.achievement_names = tuple(constants.achievements)

    def _routes(self, layout: Layout) -> tuple[list[Route], list[Route], list[Route]]:
        from torchrl_envs_ext.crafter.captions import SCENE

        observations, actions, rewards = super()._routes(layout)
        return [route for route in observations if route.key != SCENE], actions, rewards

    def _reset_rows(self, rows: Sequence[int], options: dict[str, Any]) -> None:
        if options:
            raise TypeError(f"Crafter's reset takes only `seed`, got {', '.join(options)}.")
        if self._language:
            self._language.restart(rows)
        super()._reset_rows(rows, options)
        if self._language:
            self._language.update(rows, self._arrays.observations)

    def _step_rows(self, rows: Sequence[int]) -> None:
        super()._step_rows(rows)
        reward = self._arrays.rewards["reward",]
        if not self._pays_game:
            reward[:] = 0
        if self._language:
            self._language.update(rows, self._arrays.observations)
            for row in rows if self._pays_goals else ():
                reward[row] += self._language.reward(row)

    def _emit(self, outputs: Outputs) -> TensorDict:
        if self._language:
            self._language.show(self._arrays.observations)
        return super()._emit(outputs)

    def render(self, size: settings.Size | None = None) -> torch.Tensor:
        """Returns the present frame in colour, as uint8 (*batch, height, width, 3).

        Args:
            size: The side, or the (height, width); by default that of "pixels".
        """
        size = self._size if size is None else settings.picture_size("size", size, self._view)
        return self._pictures("render", size)


class CrafterEnv(_CrafterBase):
    """Builds one Crafter game, or a batch of them in workers.

    Death sets "terminated", and `length` sets "truncated". docs/crafter.md lists
    the observations.

    Args:
        size: The side, or the (height, width), at which "pixels" is drawn.
        grayscale: Whether a picture has one channel, or three.
        frame_stack: How many pictures "pixels" holds along its channels, oldest first.
        reward: What "reward" holds: "game", "goal", "both", or False for zeros.
            True is "goal" if there are goals, and otherwise "game".
        length: The time limit in frames; None for no limit.
        area: The world's side, or its (columns, rows).
        view: The picture's side in cells, or its (columns, rows), with the inventory.
        recorder: Writes statistics, videos and episodes.
        captions: Adds captions without goals. Goals always come with captions.
        task: A fixed goal: an achievement, or any text unless `similarity` is "exact".
        subgoals: Whether the task's prerequisites are goals too.
        goals: "oracle", or a function from a caption to goals.
        similarity: "exact", "embeddings", or a function of (action, goal).
        threshold: The least similarity that reaches a goal; 0.8 by default.
        embedding_model: The name or folder of a sentence-transformers model.
        max_seq_len: The length to which token ids are padded or cut; 128 by default.
        tokenizer: A function from text to ids, in place of the game's own words.
        pad_id: The id to pad with.
        **kwargs: The arguments that all envs share, such as `seed` and `num_envs`.
    """

    def __init__(
        self,
        *,
        size: settings.Size = 64,
        grayscale: bool = False,
        frame_stack: int = 1,
        reward: bool | str = True,
        length: int | None = 10_000,
        area: settings.Size = 64,
        view: settings.Size = 9,
        **kwargs: Any,
    ) -> None:
        crafter = _checks.require("crafter", "crafter")
        if length is not None:
            length = _checks.integer("length", length, minimum=1)
        cells = settings.view_size(view, len(crafter.constants.items))
        # Without a seed, Crafter would draw one from NumPy's global generator.
        build = functools.partial(
            crafter.Env, area=settings.pair("area", area), view=cells, length=length, seed=0
        )
        super().__init__(
            build, cells, size, reward, grayscale=grayscale, frame_stack=frame_stack, **kwargs
        )


class CrafterWrapper(_CrafterBase):
    """Wraps a `crafter.Env` that you built, or a subclass with rules of its own.

    Args:
        env: Gives the world, view and time limit, and the defaults of `size`,
            `reward` and `seed`. Unknown attributes are forwarded to it.
        **kwargs: The other arguments of `CrafterEnv`, but for batching.
    """

    def __init__(self, env: Any, **kwargs: Any) -> None:
        crafter = _checks.require("crafter", "crafter")
        if not isinstance(env, crafter.Env):
            raise TypeError(
                f"Expected a crafter.Env, got {type(env)}. For a Gym wrapper, pass env.unwrapped; "
                "in place of crafter.Recorder, pass recorder=CrafterRecorder(directory)."
            )
        if any(getattr(type(env), m) is not getattr(crafter.Env, m) for m in ("render", "_obs")):
            raise TypeError(
                f"{type(env).__name__} draws its own pictures, which CrafterWrapper would ignore. "
                "Wrap a plain crafter.Env, and change the pictures with a TorchRL transform."
            )
        if kwargs.get("num_envs") is not None or kwargs.get("num_workers"):
            raise ValueError("One game cannot be batched. Use CrafterEnv(num_envs=N).")
        for name in sorted({"length", "area", "view"} & kwargs.keys()):
            raise TypeError(f"Pass {name} to crafter.Env, not to CrafterWrapper.")
        if kwargs.get("seed") is None and isinstance(env._seed, numbers.Integral):
            kwargs["seed"] = int(env._seed) % 2**64
        size = kwargs.pop("size", env._size[::-1])
        has_goals = kwargs.get("task") is not None or kwargs.get("goals") is not None
        reward = kwargs.pop("reward", has_goals or bool(env._reward))
        super().__init__(lambda: env, settings.pair("view", env._view), size, reward, **kwargs)
