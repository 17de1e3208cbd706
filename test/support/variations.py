"""Draws a substrate's map, parameters and players from a seed."""

import copy
import random
import re

from edits import components, edited

from torchrl_envs_ext.meltingpot import catalogue

# Arguments that say which player or kind a thing is, or how long other arguments are.
_STRUCTURAL = re.compile(r"[iI]ndex|Id$|^num[A-Z_]|^numberOf|Class$|^objectIsAvatar$")


def draw(name, seed):
    """Returns a config and its roles."""
    rng = random.Random(f"{name}/{seed}")
    roles = list(catalogue.get_config(name).default_player_roles)
    if len(roles) > 2 and rng.random() < 0.6:
        roles = [
            roles[i] for i in sorted(rng.sample(range(len(roles)), rng.randint(2, len(roles))))
        ]
    if name.startswith("paintball"):  # Its teams are of one size.
        roles = roles[: len(roles) // 2 * 2]
    if name.startswith(("boat_race", "hidden_agenda")):  # Their configs take no fewer.
        roles = list(catalogue.get_config(name).default_player_roles)

    def edit(settings):
        again = copy.deepcopy(rng)  # The builder may run many times.
        if name.startswith("boat_race"):
            _draw_river(settings, again)
        elif not name.startswith("collaborative_cooking"):
            _draw_map(settings["simulation"], len(roles), again)
        _draw_parameters(settings, again)
        settings["maxEpisodeLengthFrames"] = again.choice([40, 150, 1000])
        settings["topology"] = again.choice(["BOUNDED", "BOUNDED", "TORUS"])

    config = edited(name, edit)
    if name.startswith("collaborative_cooking"):  # Its builder reads the map.
        legend = {"P": "spawn", **dict.fromkeys("#ODTC ", "")}
        drawn = {
            "map": config.layout.ascii_map.replace("x", ""),
            "charPrefabMap": legend,
            "prefabs": {},
        }
        _draw_map(drawn, len(roles), rng)
        config.layout.ascii_map = drawn["map"]
    return config, roles


def _spawns(entry, prefabs):
    if isinstance(entry, str):
        return "spawn" in entry.lower() or "spawn" in repr(prefabs.get(entry)).lower()
    return entry["type"] == "all" and any(_spawns(each, prefabs) for each in entry["list"])


def _draw_map(simulation, players, rng):
    """A small, crowded room with each kind of cell that the stock map has."""
    cells = [char for char in simulation["map"] if char != "\n"]
    legend, prefabs = simulation["charPrefabMap"], simulation["prefabs"]
    kinds = sorted(set(cells))
    spawns = [char for char in kinds if char in legend and _spawns(legend[char], prefabs)]
    chosen = [*kinds, *spawns * players, *rng.choices(cells, k=rng.randint(15, 50))]
    width = rng.randint(5, 11)
    chosen += rng.choices(spawns, k=-len(chosen) % width)
    rng.shuffle(chosen)
    rows = ("".join(chosen[start : start + width]) for start in range(0, len(chosen), width))
    simulation["map"] = "\n" + "\n".join(rows) + "\n"


def _draw_river(settings, rng):
    """Boats are made of cells in a fixed pattern. These are near the players and the far bank."""
    lanes = []
    water = rng.randint(0, 2)
    for _ in range(rng.randint(2, 3)):
        north = ["".join(rng.choices("  R%", k=4)) for _ in range(3)]
        river = [f"~{rng.choice('{A')}{rng.choice('{A')}~" for _ in range(water)]
        south = ["_LJ_", *("".join(rng.choices("__O-", k=3)) + "_" for _ in range(2))]
        lanes.append([*north, "~gg~", *river, "~/\\~", "p;:q", *south])
    rows = ["".join(parts) for parts in zip(*lanes, strict=True)]
    settings["simulation"]["map"] = "\n" + "\n".join(rows) + "\n"
    race = dict(components(settings))["RaceManager"]
    race.update(raceStartTime=rng.randint(5, 30), raceDuration=rng.randint(20, 70))


def _draw_parameters(settings, rng):
    """Changes some numbers and flags, alike in all components of one name."""
    changes = {}
    for name, given in components(settings):
        for key, value in sorted(given.items()):
            if isinstance(value, int | float) and not _STRUCTURAL.search(key):
                if (name, key) not in changes:
                    changes[name, key] = _other(key, value, rng) if rng.random() < 0.25 else None
                given[key] = value if changes[name, key] is None else changes[name, key]
        if name == "Stamina":  # Its bands must add up.
            left = 1 + given["maxStamina"]
            for band in ("amountRed", "amountYellow", "amountGreen"):
                given[band] = min(given[band], left)
                left -= given[band]
            given["amountInvisible"] = left


def _other(key, value, rng):
    if isinstance(value, bool):
        return not value
    if re.search("penaltyAmount|acornReward", key, re.IGNORECASE):
        return rng.randint(1, 3)
    if re.search("reward|penalty", key, re.IGNORECASE) and "Frames" not in key:
        return round(rng.uniform(0 if key == "defaultTeamReward" else -2, 2), 2)
    if key == "percentToCapture":
        return rng.randint(51, 100)
    may_be_zero = not re.search(
        "Episode|Interval|beam|health|radius|delay|respawn|regrowthTime|^max|^min",
        key,
        re.IGNORECASE,
    )
    if isinstance(value, int):
        return rng.choice([1, 2, 3, 5, value // 10 + 1, *[0] * may_be_zero])
    return (
        rng.choice([0.05, 0.3, 0.7, 1.0, *[0.0] * may_be_zero])
        if 0 <= value <= 1
        else value * rng.random()
    )
