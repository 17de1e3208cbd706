"""The conformance suite that every env of this package passes.

Each check takes `make`, which builds the env and accepts `seed=` and, for the
batched checks, `num_envs=`. Its episodes must end within `max_steps` steps.

    @pytest.mark.parametrize("check", testing.CHECKS)
    def test_conforms(check):
        check(lambda **kwargs: MeltingpotEnv("coins", max_steps=8, **kwargs))
"""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import cloudpickle
import torch
from tensordict import TensorDictBase, is_leaf_nontensor
from torchrl.envs import Compose, EnvBase, TransformedEnv, check_env_specs

__all__ = [
    "CHECKS",
    "OPTION_CHECKS",
    "assert_same",
    "check_closing",
    "check_copies",
    "check_env",
    "check_episode_ends",
    "check_frame_skip",
    "check_no_aliasing",
    "check_partial_resets",
    "check_partial_steps",
    "check_seeds",
    "check_seeds_across_processes",
    "check_specs",
]

Make = Callable[..., EnvBase]
Check = Callable[..., None]


def _expect(condition: Any, message: str) -> None:
    if not condition:  # Not `assert`, which -O would remove.
        raise AssertionError(message)


def _leaves(data: TensorDictBase) -> dict[Any, Any]:
    items = data.items(True, True, is_leaf=is_leaf_nontensor)
    return {k: v.cpu() if isinstance(v, torch.Tensor) else v.tolist() for k, v in items}


def _difference(first: dict[Any, Any], second: dict[Any, Any]) -> str | None:
    if first.keys() != second.keys():
        return f"the keys {first.keys() ^ second.keys()}"
    for key, a in first.items():
        b = second[key]
        if isinstance(a, torch.Tensor):
            alike = a.dtype == b.dtype and a.shape == b.shape
            if not (alike and ((a == b) | (a.isnan() & b.isnan())).all()):
                return repr(key)
        elif a != b:
            return repr(key)
    return None


def assert_same(first: TensorDictBase, second: TensorDictBase, what: str = "The data") -> None:
    """Fails unless both hold the same keys, dtypes and values, bit for bit."""
    difference = _difference(_leaves(first), _leaves(second))
    _expect(difference is None, f"{what} differ in {difference}.")


def _actions(env: EnvBase, steps: int) -> list[TensorDictBase]:
    """Returns the same random actions on every call."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        spec = env.full_action_spec.to("cpu")
        return [spec.rand() for _ in range(steps)]


def _play(env: EnvBase, steps: int, **reset: Any) -> TensorDictBase:
    """Plays `_actions`, across resets."""
    actions = _actions(env, steps)
    data, frames = env.reset(**reset), []
    for action in actions:
        frame, data = env.step_and_maybe_reset(data.update(action))
        frames.append(frame.clone())
    return torch.stack(frames, dim=-1)


def check_specs(make: Make, max_steps: int = 50) -> None:
    """Real data has the keys, shapes and dtypes of the specs, single and batched."""
    for batch in ({}, {"num_envs": 2}):
        with contextlib.closing(make(seed=0, **batch)) as env:
            _expect(env.batch_size == (*batch.values(),), f"batch_size is {env.batch_size}.")
            check_env_specs(env, break_when_any_done=False)


def check_seeds(make: Make, max_steps: int = 50) -> None:
    """`seed=`, `set_seed` and `reset(seed=)` restart one stream; other seeds differ."""
    with contextlib.closing(make(seed=7)) as env:
        first = _play(env, max_steps)
        env.set_seed(7)
        assert_same(first, _play(env, max_steps), "seed=7 and set_seed(7)")
        assert_same(first, _play(env, max_steps, seed=7), "seed=7 and reset(seed=7)")
        other = _play(env, max_steps, seed=8)
        _expect(_difference(_leaves(first), _leaves(other)), "Seeds 7 and 8 play the same.")


def _seeded_leaves(make: Make, steps: int) -> dict[Any, Any]:
    with contextlib.closing(make(seed=7)) as env:
        return _leaves(_play(env, steps))


_CHILD = """
import pathlib, pickle, sys
file = pathlib.Path(sys.argv[1])
sys.path[:], job = pickle.loads(file.read_bytes())
function, args = pickle.loads(job)
file.write_bytes(pickle.dumps(function(*args)))
"""


def check_seeds_across_processes(make: Make, max_steps: int = 50) -> None:
    """A new process, with another hash salt, plays the same episodes."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "job")
        job = cloudpickle.dumps((_seeded_leaves, (make, max_steps)))
        file.write_bytes(pickle.dumps((sys.path, job)))
        child = subprocess.run(
            [sys.executable, "-P", "-c", _CHILD, str(file)],
            env={**os.environ, "PYTHONHASHSEED": "random"},
            capture_output=True,
            text=True,
        )
        _expect(child.returncode == 0, f"The second process failed:\n{child.stderr}")
        theirs = pickle.loads(file.read_bytes())
    difference = _difference(_seeded_leaves(make, max_steps), theirs)
    _expect(difference is None, f"Two processes with one seed differ in {difference}.")


def check_episode_ends(make: Make, max_steps: int = 50) -> None:
    """An episode ends, `done` is `terminated | truncated`, and a reset clears it."""
    with contextlib.closing(make(seed=0)) as env:
        after = env.rollout(max_steps)["next"]
        _expect(after["done"][-1].all(), f"No episode ended within {max_steps} steps.")
        ended = after["terminated"] | after.get("truncated", after["terminated"])
        _expect(torch.equal(after["done"], ended), "done is not terminated | truncated.")
        _expect(not env.reset()["done"].any(), "The env is done right after a reset.")


def check_partial_resets(make: Make, max_steps: int = 50) -> None:
    """Resetting one row restarts it and leaves the other, also under a transform."""
    with contextlib.closing(make(seed=0, num_envs=2)) as base:
        for env in (base, TransformedEnv(base, Compose())):
            (action,) = _actions(env, 1)
            results = []
            for partial in (False, True):
                before = env.step_mdp(env.step(env.reset(seed=0).update(action)))
                data = before.clone()
                if partial:
                    mask = torch.tensor([[True], [False]], device=env.device)
                    data = env.reset(data.set("_reset", mask))
                    assert_same(before[1], data[1].select(*before.keys()), "The kept rows")
                results.append(env.step(data.update(action))["next"])
            assert_same(results[0][1], results[1][1], "The kept row's next steps")
            changed = _difference(_leaves(results[0][0]), _leaves(results[1][0]))
            _expect(changed, "The row that was reset went on as if it had not been.")


def check_no_aliasing(make: Make, max_steps: int = 50) -> None:
    """Later steps and resets leave the tensors of earlier ones unchanged."""
    for batch in ({}, {"num_envs": 2}):
        with contextlib.closing(make(seed=0, **batch)) as env:
            data, kept = env.reset(), []
            for action in _actions(env, max_steps):
                frame, data = env.step_and_maybe_reset(data.update(action))
                kept.append((frame.copy(), frame.clone()))
            for frame, snapshot in kept:
                assert_same(frame, snapshot, "A step's tensors, then and later,")


def check_closing(make: Make, max_steps: int = 50) -> None:
    """Closing ends the workers and may be repeated; a step afterwards is an error."""
    env = make(seed=0, num_envs=2)
    data = env.reset().update(*_actions(env, 1))
    pids = list(getattr(env, "worker_pids", ()))
    env.close()
    env.close(raise_if_closed=False)
    _expect(env.is_closed, "is_closed is False after close().")
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, 0)
            raise AssertionError(f"Worker {pid} outlived close().")
    with contextlib.suppress(RuntimeError):
        env.step(data)
        raise AssertionError("A closed env stepped.")


def check_frame_skip(make: Make, max_steps: int = 50) -> None:
    """One step with `frame_skip=2` ends where two steps do, with the sum of their rewards."""
    with (
        contextlib.closing(make(seed=0)) as plain,
        contextlib.closing(make(seed=0, frame_skip=2)) as skipping,
    ):
        one, two = plain.reset(), skipping.reset()
        for action in _actions(plain, max_steps):
            frames: list[TensorDictBase] = []
            while len(frames) < 2 and not one["done"].any():
                frame = plain.step(one.update(action))
                frames.append(frame["next"])
                one = plain.step_mdp(frame)
            skipped = skipping.step(two.update(action))
            two = skipping.step_mdp(skipped)
            for key in plain.reward_keys:
                total = torch.stack([frame[key] for frame in frames]).sum(0)
                paid = torch.allclose(skipped["next"][key], total, atol=1e-5)
                _expect(paid, f"{key!r} is not the sum over the skipped frames.")
            assert_same(one.select(*plain.done_keys), two.select(*plain.done_keys), "The endings")
            if one["done"].any():
                return


def check_partial_steps(make: Make, max_steps: int = 50) -> None:
    """A row that a "_step" mask leaves out is not paid, and later goes on from where it was."""
    with contextlib.closing(make(seed=0, num_envs=2)) as env:
        (action,) = _actions(env, 1)
        expected = env.step(env.reset(seed=0).update(action))["next"]
        mask = torch.tensor([True, False], device=env.device)
        first = env.step(env.reset(seed=0).update(action).set("_step", mask))
        assert_same(first["next"][0], expected[0], "The steps of the row that moved")
        _expect(
            not any(first["next"][k][1].any() for k in env.reward_keys), "An idle row was paid."
        )
        second = env.step(env.step_mdp(first).update(action).set("_step", ~mask))
        assert_same(second["next"][1], expected[1], "The steps of the row that waited")


def check_copies(make: Make, max_steps: int = 50) -> None:
    """A pickled env starts the same stream of episodes, whatever the original has played."""
    with contextlib.closing(make(seed=7)) as env:
        first = _play(env, max_steps)
        with contextlib.closing(pickle.loads(pickle.dumps(env))) as copy:
            assert_same(first, _play(copy, max_steps), "An env and its copy")


OPTION_CHECKS: tuple[Check, ...] = (check_frame_skip, check_partial_steps, check_copies)
"""For an env that also takes `frame_skip=`, honours "_step" masks and can be pickled."""

CHECKS: tuple[Check, ...] = (
    check_specs,
    check_seeds,
    check_seeds_across_processes,
    check_episode_ends,
    check_partial_resets,
    check_no_aliasing,
    check_closing,
)


def check_env(make: Make, max_steps: int = 50, checks: Iterable[Check] = CHECKS) -> None:
    """Runs the checks in turn; the first that fails raises `AssertionError`."""
    for check in checks:
        check(make, max_steps)
