"""Reads a game's folder into a config. No code in it is run."""

from __future__ import annotations

import functools
import os
import re
import tomllib
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.folders import settings
from torchrl_envs_ext.meltingpot.stock.typed_map import TypedMap

GAME, MAP, SPRITES, RULES = "game.toml", "map.txt", "sprites.toml", "rules.cc"
_COLOUR = re.compile("#([0-9a-fA-F]{6}|[0-9a-fA-F]{8})")
_NAME = re.compile(r"[A-Za-z]\w*", re.ASCII)
_SIDE = 8
_FORMS = {dict: "a table", list: "a list", str: "text", int: "a whole number"}


def is_path(name: Any) -> bool:
    """Tells a folder from a substrate's name, as a shell tells a program from a command."""
    return isinstance(name, os.PathLike) or (
        isinstance(name, str) and ("/" in name or name in (".", ".."))
    )


def hint_at_folder(name: Any) -> None:
    """For a name that is no substrate's: refuses it with the path, if it is a game's folder."""
    if isinstance(name, str) and os.path.isfile(os.path.join(name, GAME)):
        raise ValueError(
            f"No substrate is named {name!r}. For the game in that folder, write ./{name}"
        )


def read_config(folder: Path) -> Any:
    folder = folder.expanduser()
    if not (folder / GAME).is_file():
        raise FileNotFoundError(
            f"{folder} is no game's folder: it has no {GAME}. `torchrl-envs new` writes one."
        )
    sprites = _parsed(folder / SPRITES, lambda text: _sprites(tomllib.loads(text)))
    game = _parsed(folder / GAME, lambda text: _game(tomllib.loads(text), sprites))
    ascii_map = _parsed(folder / MAP, lambda text: _map(text, game["legend"]))
    return types.SimpleNamespace(
        lab2d_settings_builder=functools.partial(settings.build, game, sprites, ascii_map),
        action_set=settings.action_set(game),
        individual_observation_names=settings.observation_names(game),
        global_observation_names=["WORLD.RGB"],
        default_player_roles=["default"] * game["players"],
        valid_roles={"default"},
    )


def _parsed(file: Path, parse: Any) -> Any:
    try:
        return parse(file.read_text("utf-8-sig"))
    except UnicodeError as error:
        raise ValueError(f"{file} is not text in UTF-8. Save it so. ({error})") from None
    except ValueError as error:
        raise ValueError(f"In {file}: {error}") from None


def _table(given: Any, where: str, forms: Mapping[str, type], **defaults: Any) -> dict[str, Any]:
    """Returns a table that has just these keys, each of its form."""
    table = defaults | _typed(given, where, dict)
    for key in table:
        _checks.one_of(f"key of {where}:", key, forms)
    if missing := [key for key in forms if key not in table]:
        raise ValueError(f"{where} needs {missing[0]!r}.")
    return {key: _typed(table[key], f"{key} of {where}", form) for key, form in forms.items()}


def _typed(value: Any, what: str, form: type) -> Any:
    if type(value) is not form:
        raise ValueError(f"{what} must be {_FORMS[form]}, got {value!r:.60}.")
    return value


def _named(table: Any, what: str) -> Any:
    for name in _typed(table, f"The {what}s", dict):
        if not _NAME.fullmatch(name):
            raise ValueError(f"A {what}'s name has letters, digits and underscores; got {name!r}.")
    return table.items()


def _sprites(given: Mapping[str, Any]) -> dict[str, Any]:
    sprites = {}
    for name, entry in _named(given, "sprite"):
        sprite = _table(entry, f"[{name}]", {"shape": str, "colours": dict})
        rows, palette = sprite["shape"].split(), {}
        if [*map(len, rows)] != [_SIDE] * _SIDE:
            raise ValueError(
                f"The shape of [{name}] must be {_SIDE} lines of {_SIDE} letters, with no spaces."
            )
        for letter, colour in sprite["colours"].items():
            if not (len(letter) == 1 and letter.isascii() and letter.isalpha()):
                raise ValueError(
                    f"Each of the colours of [{name}] is named by one letter, got {letter!r}."
                )
            if not _COLOUR.fullmatch(str(colour)):
                raise ValueError(
                    f'[{name}] has the colour {colour!r}. Write "#rrggbb" or "#rrggbbaa".'
                )
            palette[letter] = [*bytes.fromhex(colour[1:]), 255][:4]
        for letter in set("".join(rows)) - {"."}:
            _checks.one_of(f"colour in the shape of [{name}]:", letter, palette)
        # Settings have no key ".", so a character that is no letter stands for it.
        shape = "\n".join(["", *rows, ""]).replace(".", "_")
        sprites[name] = {"shape": shape, "palette": palette | {"_": [0, 0, 0, 0]}}
    for name in {settings.SELF, settings.OTHER} - sprites.keys():
        raise ValueError(f"The players need a sprite [{name}].")
    return sprites


def _game(given: Mapping[str, Any], sprites: Mapping[str, Any]) -> dict[str, Any]:
    forms = {"players": int, "frames": int} | dict.fromkeys(
        ("view", "legend", "kinds", "avatar", "scene"), dict
    )
    game = _table(given, "the file", forms, avatar={}, scene={})
    for key in "players", "frames":
        _checks.integer(key, game[key], minimum=1, maximum=64 if key == "players" else 10**9)
    game["view"] = _table(
        game["view"], "[view]", dict.fromkeys(("left", "right", "forward", "backward"), int)
    )
    for owner in "avatar", "scene":
        own = _table(game[owner], f"[{owner}]", {"components": dict}, components={})
        game[owner] = _components(own["components"])
    for name, entry in _named(game["kinds"], "kind"):
        if name in ("avatar", "scene"):
            raise ValueError(f"[{name}] stands beside the kinds. Give [kinds.{name}] another name.")
        kind = _table(entry, f"[kinds.{name}]", {"states": dict, "components": dict}, components={})
        if not kind["states"]:
            raise ValueError(f"[kinds.{name}] needs a state.")
        states = {
            s: _state(f"{name}'s state {s}", own, sprites)
            for s, own in _named(kind["states"], "state")
        }
        game["kinds"][name] = {"states": states, "components": _components(kind["components"])}
    for character, kinds in game["legend"].items():
        if len(character) != 1 or not " " <= character <= "~" or character == "$":
            raise ValueError(
                f"A key of [legend] is one character of ASCII, but not $; got {character!r}."
            )
        for kind in _typed(kinds, f"{character!r} of [legend]", list):
            _checks.one_of("kind in [legend]:", kind, game["kinds"])
    return game


def _components(given: Any) -> dict[str, Any]:
    return {
        name: _typed(own, f"The settings of {name}", dict)
        for name, own in _named(given, "component")
    }


def _state(where: str, given: Any, sprites: Mapping[str, Any]) -> dict[str, Any]:
    forms = {"layer": str, "sprite": str, "groups": list}
    state = _table(given, where, forms, layer="", sprite="", groups=[])
    if state["sprite"]:
        _checks.one_of(f"sprite of {where}:", state["sprite"], sprites)
    if state["layer"] or state["sprite"]:
        _checks.one_of(f"layer of {where}:", state["layer"], settings.LAYERS)
    return {key: value for key, value in state.items() if value}


def _map(text: str, legend: Mapping[str, list[str]]) -> str:
    typed = TypedMap.read(text)
    typed.check_characters({" ": "empty"} | {c: " + ".join(kinds) for c, kinds in legend.items()})
    typed.warn_of_trailing_spaces("")
    return typed.text
