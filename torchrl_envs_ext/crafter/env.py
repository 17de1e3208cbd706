"""The TorchRL envs for Crafter."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import math
import numbers
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from tensordict import TensorDict

from torchrl_envs_ext import _checks
from torchrl_envs_ext.core.outputs import Drawing
from torchrl_envs_ext.core.resumable import ResumableEnv
from torchrl_envs_ext.core.specs import Route
from torchrl_envs_ext.crafter import internal, settings
from torchrl_envs_ext.crafter.recorder import CrafterRecorder
from torchrl_envs_ext.protocol import Layout, Outs
from torchrl_envs_ext.saving.state_format import SavedRow

if TYPE_CHECKING:
    from torchrl_envs_ext.crafter.language import Language

__all__ = ["CrafterEnv", "CrafterWrapper"]


def _take_language(
    captions: bool, size: tuple[int, int], view: tuple[int, int], kwargs: dict[str, Any]
) -> Language | None:
    """Removes the language arguments from `kwargs`, and builds what they describe."""
    from torchrl_envs_ext.crafter.language import Language

    given = {k: kwargs.pop(k) for k in inspect.getfullargspec(Language).kwonlyargs if k in kwargs}
    language = Language(
        size, view, **{name: value for name, value in given.items() if value is not None}
    )
    if _checks.flag("captions", captions) or language.has_goals or language.has_captioner:
        return language
    unused = [name for name, value in given.items() if value is not None and value is not False]
    if unused:
        raise ValueError(f"{unused[0]} has no effect without captions=True, task or goals.")
    return None


class _CrafterBase(ResumableEnv):
    git_url = "https://github.com/danijar/crafter"
    libname = "crafter"

    def __init__(
        self,
        build: Callable[[], Any],
        view: tuple[int, int],
        size: settings.Size,
        reward: bool | str,
        rules: type,
        length: int | None,
        /,
        *,
        grayscale: bool = False,
        frame_stack: int = 1,
        recorder: CrafterRecorder | None = None,
        captions: bool = False,
        semantic: bool = False,
        position: bool = False,
        **kwargs: Any,
    ) -> None:
        # These import Crafter, which is optional.
        from crafter import constants

        from torchrl_envs_ext.crafter.simulator import CrafterSimulator, Options

        self._rules = {"class": rules.__name__, "length": length}
        self._view, self._size = view, settings.picture_size("size", size, view)
        frame_stack = _checks.integer(
            "frame_stack", frame_stack, minimum=1, maximum=settings.MOST_STACKED
        )
        grayscale = _checks.flag("grayscale", grayscale)
        shown = {"semantic": semantic, "position": position}
        self._hidden = {*internal.ALL, *((k,) for k, v in shown.items() if not _checks.flag(k, v))}
        reward = bool(reward) if isinstance(reward, np.bool_) else reward
        if not isinstance(reward, bool):
            _checks.one_of("reward", reward, ("game", "goal", "both"))
        self._language = language = _take_language(captions, self._size, view, kwargs)
        has_goals = language is not None and language.has_goals
        if reward is True:
            reward = "goal" if has_goals else "game"
        self._pays_game, self._pays_goals = reward in ("game", "both"), reward in ("goal", "both")
        if self._pays_goals and not has_goals:
            raise ValueError(f"reward={reward!r} needs goals. Pass task or goals.")
        fields = language.fields if language else {}
        pictures = math.prod(self._size) * frame_stack * (1 if grayscale else 3)
        if for_captioners := internal.PICTURE in fields:
            pictures += math.prod(fields[internal.PICTURE].shape)
        rows = self._plan_workers(kwargs.get("num_envs"), kwargs.get("num_workers"))[0] or 1
        _checks.integer("num_envs", rows, minimum=1, maximum=settings.MOST_ENVS)
        settings.check_pictures_fit(rows, pictures)
        if not isinstance(recorder, CrafterRecorder | None):
            raise TypeError(f"Pass recorder=CrafterRecorder(directory), not {recorder!r}.")
        options = Options(
            size=self._size,
            grayscale=grayscale,
            frame_stack=frame_stack,
            max_frames=kwargs.get("max_steps"),
            recorder=None if recorder is None else recorder._prepare(view),
            language=fields,
            semantic=bool(semantic) or for_captioners,
            position=bool(position) or for_captioners,
        )
        super().__init__(functools.partial(CrafterSimulator, build, options), **kwargs)
        self._env = getattr(self._local_simulator, "env", None)
        self.recorder = recorder
        self.vocabulary = language.vocabulary if language else None
        self.action_names = tuple(constants.actions)
        self.inventory_names = tuple(constants.items)
        self.achievement_names = tuple(constants.achievements)
        self.semantic_names = self._layout.info["semantic_names"]

    def _routes(self, layout: Layout) -> tuple[list[Route], list[Route], list[Route]]:
        observations, actions, rewards = super()._routes(layout)
        return [route for route in observations if route.key not in self._hidden], actions, rewards

    def _reset_rows(self, rows: Sequence[int], options: dict[str, Any]) -> None:
        if options:
            raise TypeError(f"Crafter's reset takes only `seed`, got {', '.join(options)}.")
        if self._language:
            self._language.restart(rows)
        super()._reset_rows(rows, options)
        if self._language:
            self._language.update(rows, self._arrays.observations)

    def _step_rows(self, rows: Sequence[int], outs: Outs = ()) -> None:
        try:
            super()._step_rows(rows, outs)
            reward = self._arrays.rewards["reward",]
            if not self._pays_game:
                reward[:] = 0
            if self._language:
                self._language.update(rows, self._arrays.observations)
                for row in rows if self._pays_goals else ():
                    reward[row] += self._language.reward(row)
        finally:
            self._log_endings(rows)  # One row's failure must not lose another's episode.

    def _log_endings(self, rows: Sequence[int]) -> None:
        if self.recorder is None or (scoreboard := self.recorder._scoreboard) is None:
            return
        batch = self._rows
        if ended := [row for row in rows if self._arrays.endings[row] and batch.has_episode(row)]:
            steps = scoreboard.log(batch.call("recorded_stats", ended))
            for row, step in zip(ended, steps, strict=True) if self.recorder.log_videos else ():
                scoreboard.log_video(batch.call("recorded_clip", [row])[0], step)

    def _state_identity(self) -> dict[str, Any]:
        return {
            "game": "crafter",
            **self._rules,
            "area": self._layout.info["area"],
            "view": self._view,
            **(self._language.identity if self._language else {"captions": False}),
        }

    def _checksum(self, row: int) -> int:
        return int(self._arrays.observations[internal.CHECKSUM][row])

    def _save_rows(self) -> list[SavedRow]:
        rows = super()._save_rows()
        for index, row in enumerate(rows):
            if row.episode is not None:
                notes: dict[str, Any] = {"checksum": self._checksum(index)}
                if self._language:
                    notes["language"] = self._language.save(index)
                rows[index] = dataclasses.replace(row, options={}, notes=notes)
        return rows

    def _load_rows(self, rows: Sequence[SavedRow]) -> None:
        # An episode that ends while it is played again has been recorded already.
        super()._load_rows(
            [dataclasses.replace(r, options={"replayed": r.outcome[0]}) for r in rows]
        )
        for index, row in enumerate(rows):
            if row.notes and row.notes["checksum"] != self._checksum(index):
                raise ValueError(
                    "The saved actions lead to another world here than they did when saved. A "
                    "game cannot be resumed if it was changed between steps, or if its rules "
                    "draw from a generator other than the world's."
                )
        if language := self._language:
            language.restart(range(len(rows)))
            for index, row in enumerate(rows):
                if row.notes:
                    language.load(index, row.notes["language"], self._arrays.observations)
                elif row.episode is not None:
                    language.update([index], self._arrays.observations)

    def _emit(self, stepped: bool, drawing: Drawing | None = None) -> TensorDict:
        if self._language:
            self._language.show(self._arrays.observations)
        return super()._emit(stepped, drawing)

    def render(self, size: settings.Size | None = None, *, mode: str = "rgb_array") -> Any:
        """Returns the present frame in colour, as uint8 (*batch, height, width, 3).

        Args:
            size: The side, or the (height, width); by default that of "pixels".
        """
        size = self._size if size is None else settings.picture_size("size", size, self._view)
        return self._present(self._pictures("render", size), mode)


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
        semantic: Adds "semantic", Crafter's map of the whole world.
        position: Adds "position", the player's (x, y).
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
        state_captioner: A function from a frame to "caption", in place of the built-in one.
        transition_captioner: A function from the frames before and after an action to the
            text that is compared with the goals.
        captioner_size: The size of the pictures that those two get; by default `size`.
        pay_attempts: Whether trying an achievement reaches its goal, as doing it does.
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
        area = settings.pair("area", area, maximum=settings.MOST_CELLS)
        # Without a seed, Crafter would draw one from NumPy's global generator.
        build = functools.partial(crafter.Env, area=area, view=cells, length=length, seed=0)
        super().__init__(
            build,
            cells,
            size,
            reward,
            crafter.Env,
            length,
            grayscale=grayscale,
            frame_stack=frame_stack,
            **kwargs,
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
        elif kwargs.get("seed") is None:
            warnings.warn(
                f"The game's seed, {env._seed!r}, is no integer, so one is drawn and episodes "
                "will not repeat. Pass seed= to CrafterWrapper.",
                stacklevel=2,
            )
        size = kwargs.pop("size", env._size[::-1])
        has_goals = kwargs.get("task") is not None or kwargs.get("goals") is not None
        reward = kwargs.pop("reward", has_goals or bool(env._reward))
        view, length = settings.pair("view", env._view), env._length or None
        super().__init__(lambda: env, view, size, reward, type(env), length, **kwargs)
