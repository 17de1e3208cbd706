import contextlib
import gc
import os

import pytest
import torch

os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # Compiling costs more than playing.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
)
os.environ.setdefault("MUJOCO_GL", "disable")
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
torch.set_num_threads(1)


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk all that the tests import.


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture
def closing():
    """Returns a function that hands back its env, and closes it after the test."""
    with contextlib.ExitStack() as stack:

        def register(env):
            stack.callback(env.close, raise_if_closed=False)
            return env

        yield register
