import contextlib
import gc
import os
import signal

import pytest
import second_device
import torch

os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # Compiling costs more than playing.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
)
os.environ.setdefault("MUJOCO_GL", "disable")
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
torch.set_num_threads(1)
# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    meaning = "register the second device, and run only the tests that use it"
    parser.addoption("--second-device", action="store_true", help=meaning)


def pytest_configure(config):
    if config.getoption("second_device"):
        second_device.register()


def pytest_ignore_collect(collection_path, config):
    if config.getoption("second_device") and collection_path.is_file():
        return "device" not in collection_path.name or None
    return None


def pytest_collection_modifyitems(config, items):
    if config.getoption("second_device"):
        others = [item for item in items if not item.get_closest_marker("second_device")]
        items[:] = [item for item in items if item.get_closest_marker("second_device")]
        config.hook.pytest_deselected(items=others)


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk all that the tests import.


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if item.get_closest_marker("second_device"):
        if "device" not in item.path.name:
            pytest.fail('--second-device looks only in files with "device" in their names.')
        if not item.config.getoption("second_device"):
            pytest.skip("runs in a process of its own: pytest --second-device")


@pytest.fixture(params=second_device.DEVICES)
def device(request):
    """The name of each device but the CPU."""
    return request.param


@pytest.fixture
def no_plots(monkeypatch):
    """Drawing a run's curves takes longer than a small run."""
    from training_runs import example

    monkeypatch.setattr("torchrl_envs_ext.training.tables.RunTables.plot", lambda *_: None)
    monkeypatch.setattr(example("ppo"), "plot_curves", lambda *_: None)


@pytest.fixture
def closing():
    """Returns a function that hands back its env, and closes it after the test."""
    with contextlib.ExitStack() as stack:

        def register(env):
            stack.callback(env.close, raise_if_closed=False)
            return env

        yield register
