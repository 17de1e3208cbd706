import collections

import numpy as np
import pytest
import torch
from dm_env import specs
from torchrl.data import Bounded, Categorical, Composite, NonTensor, OneHot, Unbounded

from torchrl_envs_ext import to_torchrl_spec

pytestmark = pytest.mark.oldest

DTYPES = {
    np.bool_: torch.bool,
    np.int8: torch.int8,
    np.int16: torch.int16,
    np.int32: torch.int32,
    np.int64: torch.int64,
    np.longlong: torch.int64,
    np.uint8: torch.uint8,
    np.uint16: torch.int32,
    np.uint32: torch.int64,
    np.uint64: torch.int64,
    np.float16: torch.float16,
    np.float32: torch.float32,
    np.float64: torch.float64,
    np.longdouble: torch.float64,
    ">f4": torch.float32,
    ">u2": torch.int32,
}
INTEGERS = [dtype for dtype in DTYPES if np.dtype(dtype).kind in "iu"]


def assert_samples_fit(spec):
    torch.manual_seed(0)
    samples = spec.rand((200,))
    assert samples.dtype == spec.dtype
    assert samples.shape == (200, *spec.shape)
    assert samples.isfinite().all()
    assert spec.is_in(samples)
    return samples


@pytest.mark.parametrize("shape", [(), (2, 3)])
@pytest.mark.parametrize("dtype", DTYPES)
def test_arrays(dtype, shape):
    plain = to_torchrl_spec(specs.Array(shape, dtype))
    bounded = to_torchrl_spec(specs.BoundedArray(shape, dtype, 0, 1))
    for spec in (plain, bounded):
        assert spec.shape == (shape or (1,))
        assert spec.dtype == DTYPES[dtype]
        assert_samples_fit(spec)
    if dtype is not np.bool_:
        assert isinstance(plain, Unbounded)
        assert isinstance(bounded, Bounded)
        assert not bounded.is_in(bounded.zero() + 2)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_bounds_that_span_the_whole_dtype(dtype):
    limits = np.iinfo(dtype)
    spec = to_torchrl_spec(specs.BoundedArray((2,), dtype, limits.min, limits.max))
    assert spec.space.low.tolist() == [limits.min] * 2
    assert spec.space.high.tolist() == [min(limits.max, 2**63 - 1)] * 2
    assert_samples_fit(spec)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_per_element_infinite_and_huge_bounds(dtype):
    largest = np.finfo(dtype).max
    low, high = [-np.inf, 1, -np.inf, -2, -largest], [np.inf, np.inf, -1, 3, largest]
    spec = to_torchrl_spec(specs.BoundedArray((2, 5), dtype, low, high))
    assert spec.space.low.tolist() == [list(map(float, low))] * 2
    assert spec.space.high.tolist() == [list(map(float, high))] * 2
    for variant in (spec, spec.clone(), spec.expand(3, 2, 5), spec.to(torch.float64), spec[0]):
        assert_samples_fit(variant)
    assert_samples_fit(to_torchrl_spec(specs.BoundedArray((), dtype, -largest, largest)))
    assert isinstance(to_torchrl_spec(specs.BoundedArray((), dtype, -np.inf, np.inf)), Unbounded)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_discrete_arrays(dtype):
    index = to_torchrl_spec(specs.DiscreteArray(5, dtype))
    assert isinstance(index, Categorical)
    assert (index.shape, index.dtype) == ((), DTYPES[dtype])
    assert assert_samples_fit(index).unique().tolist() == [0, 1, 2, 3, 4]
    one_hot = to_torchrl_spec(specs.DiscreteArray(5, dtype), categorical=False)
    assert isinstance(one_hot, OneHot)
    assert assert_samples_fit(one_hot).shape == (200, 5)


@pytest.mark.parametrize(
    ("dtype", "shape", "stored"),
    [
        (np.complex64, (3, 2), torch.float32),
        (np.complex128, (3, 2), torch.float64),
        (np.clongdouble, (3, 2), torch.float64),
        ("datetime64[s]", (3,), torch.int64),
        ("timedelta64[s]", (3,), torch.int64),
    ],
)
def test_dtypes_that_change_form(dtype, shape, stored):
    spec = to_torchrl_spec(specs.Array((3,), dtype))
    assert (spec.shape, spec.dtype) == (shape, stored)


@pytest.mark.parametrize(
    "spec", [specs.StringArray(()), specs.StringArray((2,), bytes), specs.Array((2,), "U3")]
)
def test_text(spec):
    result = to_torchrl_spec(spec)
    assert isinstance(result, NonTensor)
    assert result.shape == spec.shape


def test_nesting_and_device():
    pair = collections.namedtuple("Pair", ["left", "right"])
    number, choice = specs.Array((), float), specs.DiscreteArray(3)
    nest = {"a": (number, [choice, {7: number}]), "b": pair(choice, number), "empty": {}}
    spec = to_torchrl_spec(nest, categorical=False, device="meta")
    assert isinstance(spec["empty"], Composite)
    assert set(spec.keys(True, True)) == {
        ("a", "0"),
        ("a", "1", "0"),
        ("a", "1", "1", "7"),
        ("b", "left"),
        ("b", "right"),
    }
    assert isinstance(spec["a", "1", "0"], OneHot)
    assert {leaf.device.type for leaf in spec.values(True, True)} == {"meta"}


def test_names_that_torchrl_cannot_hold():
    number = specs.Array((), float)
    box = collections.namedtuple("Box", ["shape", "size"])(number, number)
    assert set(to_torchrl_spec({"space": box}).keys(True, True)) == {
        ("space_", "shape_"),
        ("space_", "size"),
    }
    with pytest.raises(ValueError, match="both be named 'shape_'"):
        to_torchrl_spec({"shape": number, "shape_": number})


def test_text_is_no_flag():
    with pytest.raises(ValueError, match="categorical must be True or False"):
        to_torchrl_spec(specs.DiscreteArray(3), categorical="no")


def test_what_is_not_a_spec_is_refused():
    with pytest.raises(TypeError, match=r"Expected a dm_env spec.*int"):
        to_torchrl_spec({"a": 3})
    with pytest.raises(ValueError, match="'1'"):
        to_torchrl_spec({1: specs.Array((), float), "1": specs.Array((), float)})
