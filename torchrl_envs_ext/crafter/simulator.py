"""Crafter behind the simulator protocol."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from crafter import constants
from PIL import Image

from torchrl_envs_ext.crafter import captions, internal
from torchrl_envs_ext.crafter.attempts import attempted
from torchrl_envs_ext.crafter.episode_log import EpisodeLog
from torchrl_envs_ext.crafter.game import CrafterGame, Sight
from torchrl_envs_ext.crafter.painter import Painter
from torchrl_envs_ext.crafter.recorder import CrafterRecorder
from torchrl_envs_ext.protocol import Arrays, Ending, Episode, Field, Key, Layout, Simulator


@dataclasses.dataclass(frozen=True)
class Options:
    """What a simulator shows and records."""

    size: tuple[int, int]
    grayscale: bool
    frame_stack: int
    max_frames: int | None
    recorder: CrafterRecorder | None
    language: Mapping[Key, Field]
    """The env fills these arrays, but for the internal ones."""
    semantic: bool
    position: bool


class CrafterSimulator(Simulator):
    def __init__(self, build: Callable[[], Any], options: Options) -> None:
        self.env = build()
        self._game, self._options = CrafterGame(self.env), options
        self._painters: dict[tuple[int, int], Painter] = {}
        self._episode_log: EpisodeLog | None = None

    def layout(self) -> Layout:
        options = self._options
        channels = (1 if options.grayscale else 3) * options.frame_stack
        most = [item["max"] for item in constants.items.values()]
        observations: dict[Key, Field] = {
            ("pixels",): Field((*options.size, channels), np.uint8, 0, 255),
            ("inventory",): Field((len(most),), np.int64, 0, most),
            ("achievements",): Field((len(constants.achievements),), np.int64, 0, 2**31 - 1),
            ("game_reward",): Field((), np.float32),
            internal.CHECKSUM: Field((), np.int64),
            **options.language,
        }
        area, names = tuple(map(int, self.env._world.area)), self._game.semantic_names()
        if options.semantic:
            observations["semantic",] = Field(area, np.uint8, 0, len(names) - 1)
        if options.position:
            observations["position",] = Field((2,), np.int64, 0, [side - 1 for side in area])
        actions: dict[Key, Field] = {
            ("action",): Field((), np.int64, choices=len(constants.actions))
        }
        info = {"semantic_names": names, "area": area}
        return Layout(observations, actions, {("reward",): Field((), np.float32)}, info)

    def reset(self, episode: Episode, **options: Any) -> None:
        """`replayed` is the number of frames that a loaded state will play again."""
        self._game.reset(episode.seed)
        self._fresh, self._game_reward, self._action = True, 0.0, -1
        self._replayed = options.get("replayed", 0)
        self._attempts = dict.fromkeys(constants.achievements, 0)
        if self._options.recorder is not None:
            self._episode_log = EpisodeLog(self._options.recorder, self._paint, self._options.size)
            self._episode_log.add(self._game, 0, 0.0)

    def step(self, actions: Arrays, rewards: Arrays) -> Ending:
        action = self._action = int(actions["action",])
        counting = internal.ATTEMPTS in self._options.language
        if counting and (aim := attempted(self._game, constants.actions[action])):
            self._attempts[aim] += 1
        reward, ending = self._game.step(action)
        rewards["reward",][...] += reward
        self._game_reward += reward
        if self._game.frame.step == self._options.max_frames:
            ending = Ending(ending | Ending.TRUNCATED)  # The recorder must know of it too.
        if self._episode_log is not None:
            self._episode_log.add(self._game, action, reward)
            if ending and self._game.frame.step > self._replayed:
                self._episode_log.save(ending)
        return ending

    def observe(self, out: Arrays) -> None:
        frame, player = self._game.frame, self._game.player
        picture = self._paint(frame, self._options.size)
        if self._options.grayscale:
            picture = np.asarray(Image.fromarray(picture).convert("L"))[..., None]
        self._push(out["pixels",], picture)
        out["inventory",][:] = list(player.inventory.values())
        out["achievements",][:] = list(player.achievements.values())
        out["game_reward",][...] = self._game_reward
        out[internal.CHECKSUM][...] = self._game.checksum()
        if self._options.semantic:
            out["semantic",][:] = self.env._sem_view()
        if self._options.position:
            out["position",][:] = player.pos
        if self._options.language:
            self._describe(out)
        self._fresh, self._game_reward = False, 0.0

    def _describe(self, out: Arrays) -> None:
        frame = self._game.frame
        out[internal.SCENE][:] = captions.encode(frame.cells, self._game.faced(), frame.asleep)
        if internal.ATTEMPTS in out:
            out[internal.ATTEMPTS][:] = list(self._attempts.values())
        if internal.PICTURE in out:
            height, width, _ = out[internal.PICTURE].shape
            out[internal.PICTURE][:] = self._paint(frame, (height, width))
            out[internal.LAST_ACTION][...] = self._action

    def _push(self, stack: np.ndarray, picture: np.ndarray) -> None:
        channels = picture.shape[-1]
        if self._fresh or self._options.frame_stack == 1:
            stack[:] = np.tile(picture, self._options.frame_stack)
        else:
            flat = stack.reshape(-1)
            flat[:-channels] = flat[channels:]  # One move shifts every pixel's history.
            stack[..., -channels:] = picture

    def _paint(self, frame: Sight, size: tuple[int, int]) -> np.ndarray:
        if size not in self._painters:
            if len(self._painters) == 4:
                self._painters.popitem()
            self._painters[size] = Painter(self.env, *size)
        return self._painters[size].paint(frame)

    def render(self, size: tuple[int, int]) -> np.ndarray:
        return self._paint(self._game.frame, size)

    def recorded_stats(self) -> dict[str, Any]:
        assert self._episode_log is not None
        return self._episode_log.stats

    def recorded_clip(self) -> np.ndarray:
        assert self._episode_log is not None
        return self._episode_log.clip()
