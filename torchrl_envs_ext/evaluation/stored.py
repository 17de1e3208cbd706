"""The columns of an episode's results, and the checks of those that are read from a file."""

from __future__ import annotations

import collections
import sys
from collections.abc import Callable, Mapping
from typing import Any

from torchrl_envs_ext.meltingpot.rewards.definitions import MEASURES

RETURN, BACKGROUND_RETURN = "focal_per_capita_return", "background_per_capita_return"
SHAPED_RETURN = "focal_shaped_return"
"""Only with a transform."""
SIDES = ("focal", "background")
GROUPS = (*SIDES, "all")
"""The players whose social measures are taken."""
LISTS = [f"{side}_player_{what}" for side in SIDES for what in ("names", "returns")]
COLUMNS = ["scenario", "substrate", "episode", "seed", "steps", RETURN, BACKGROUND_RETURN, *LISTS]
MEASURE_COLUMNS = [f"{group}_{measure}" for group in GROUPS for measure in MEASURES]
EVENT_COLUMNS = [f"{side}_events" for side in SIDES]


def check_results(content: Mapping[str, Any]) -> None:
    """Raises a ValueError that names the first value which `to_json` cannot have written."""
    _expect(content, "settings", lambda value: isinstance(value, dict))
    measured = _expect(content, "measured", lambda value: isinstance(value, bool))
    check_episodes(_expect(content, "episodes", bool), measured=measured)
    _check_baselines(content)
    _check_summary(content)


def check_episodes(episodes: Any, *, measured: bool) -> None:
    """Likewise for a list of episodes, which have measures and events if `measured`."""
    if not isinstance(episodes, list):
        raise ValueError("its episodes are no list")
    seen = set()
    events: dict[str, Any] = {}
    for index, episode in enumerate(episodes):
        try:
            _check_returns(episode)
            if measured:
                _check_measures(episode)
                counted = events.setdefault(episode["scenario"], episode["focal_events"].keys())
                for name in EVENT_COLUMNS:
                    if episode[name].keys() != counted:
                        raise ValueError(f"{name} counts other events than {', '.join(counted)}")
            elif "focal_events" in episode:
                raise ValueError("there are events, although the results are not measured")
            if (key := (episode["scenario"], episode["episode"])) in seen:
                raise ValueError(f"episode {key[1]} of {key[0]} comes a second time")
        except ValueError as error:
            raise ValueError(f"in entry {index + 1} of its episodes, {error}") from None
        seen.add(key)


def _check_baselines(content: Mapping[str, Any]) -> None:
    def is_range(span: Any) -> bool:
        return _all(span, list, _is_number) and len(span) == 2 and span[0] < span[1]

    def has_agents(given: Any) -> bool:
        are_numbers = _all(given, dict, lambda agents: _all(agents, dict, _is_number))
        return are_numbers and ranges is not None and given.keys() == ranges.keys()

    ranges = _expect(content, "baseline_ranges", lambda v: v is None or _all(v, dict, is_range))
    _expect(content, "published_returns", lambda value: value is None or has_agents(value))


def _check_summary(content: Mapping[str, Any]) -> None:
    """The summary shows whether episodes were lost, or their returns changed."""
    returns = collections.defaultdict(list)
    for episode in content["episodes"]:
        returns[episode["scenario"]].append(episode[RETURN])
    for row in _expect(content, "summary", lambda value: isinstance(value, list)):
        name = _expect(row, "scenario", lambda value: isinstance(value, str))
        own, listed = returns.pop(name, []), _expect(row, "episodes", _is_count)
        if not own or len(own) != listed:
            raise ValueError(f"it has {len(own)} episodes of {name}, and its summary {listed}")
        mean, listed = sum(own) / len(own), _expect(row, RETURN, _is_number)
        if abs(mean - listed) > 1e-9 * max(map(abs, own)):
            raise ValueError(f"the mean {RETURN} of {name} is {mean}, and its summary's {listed}")
    if returns:
        raise ValueError(f"its summary lacks {', '.join(returns)}")


def _check_returns(episode: Any) -> None:
    for name in ("scenario", "substrate"):
        _expect(episode, name, lambda value: isinstance(value, str))
    _expect(episode, "episode", _is_count)
    _expect(episode, "seed", _is_count)
    _expect(episode, "steps", lambda value: _is_count(value) and 0 < value < 2**63)
    _expect(episode, "focal_player_names", bool)
    if SHAPED_RETURN in episode:
        _expect(episode, SHAPED_RETURN, _is_number)
    for side in SIDES:
        _check_side(episode, side)


def _check_side(episode: Mapping[str, Any], side: str) -> None:
    names = _expect(
        episode, f"{side}_player_names", lambda v: _all(v, list, lambda n: isinstance(n, str))
    )
    _expect(
        episode,
        f"{side}_player_returns",
        lambda value: _all(value, list, _is_number) and len(value) == len(names),
    )
    _expect(episode, f"{side}_per_capita_return", _is_number if names else lambda v: v is None)


def _check_measures(episode: Mapping[str, Any]) -> None:
    for name in EVENT_COLUMNS:
        _expect(episode, name, lambda counts: _all(counts, dict, _is_count))
    for group in GROUPS:
        sides = SIDES if group == "all" else [group]
        returns = [value for side in sides for value in episode[f"{side}_player_returns"]]
        total, reach = sum(returns), 1e-9 * sum(map(abs, returns))
        # Each measure's bounds, and whether it may be missing although the group has players.
        rules = {
            "collective_return": (total - reach, total + reach, False),
            "equality": (0, 1, False),
            "sustainability": (1, episode["steps"], all(value <= 0 for value in returns)),
            "peace": (0, 1, not episode["focal_events"]),
        }
        for measure, (low, high, optional) in rules.items():
            value = _expect(episode, f"{group}_{measure}", lambda _: True)
            if value is None:
                valid = optional or not returns
            else:
                valid = bool(returns) and _is_number(value) and low <= value <= high
            if not valid:
                raise ValueError(f"{group}_{measure} is {value!r:.60}")


def _expect(record: Any, name: str, is_valid: Callable[[Any], bool]) -> Any:
    if not isinstance(record, dict) or name not in record:
        raise ValueError(f"{name} is missing")
    if not is_valid(record[name]):
        raise ValueError(f"{name} is {record[name]!r:.60}")
    return record[name]


def _all(
    values: Any, kind: type[list[Any] | dict[str, Any]], is_valid: Callable[[Any], bool]
) -> bool:
    if not isinstance(values, kind):
        return False
    return all(map(is_valid, values.values() if isinstance(values, dict) else values))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0
