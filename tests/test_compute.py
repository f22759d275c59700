"""Formulas against NumPy and torch, the moves between memory and lanes, the thread pool and the scratch pool."""

import multiprocessing
import threading
from functools import cache
from types import SimpleNamespace

import numba
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from drivesim.compute import buffers, instructions, simd, threads
from drivesim.compute.buffers import scratch
from drivesim.compute.formula import Term, detach, dot, pull_back, sigmoid
from drivesim.compute.lanewise import add_planes, lanewise
from drivesim.compute.records import record_reader, record_writer
from drivesim.compute.sums import halved, totals, zero_sums
from drivesim.compute.threads import parallel_for, parallel_map, spans

NUMPY = SimpleNamespace(**vars(np), detach=detach, sigmoid=sigmoid)
NUMPY.ldexp = lambda x, whole: np.ldexp(x, whole if isinstance(whole, Term) else whole.astype(int))
# Each takes the library to compute with.
FORMULAS = {
    "add": lambda m, a, b: a + b,
    "subtract": lambda m, a, b: 1 - a - b,
    "multiply": lambda m, a, b: 3 * a * b * a,
    "divide": lambda m, a, b: a / b + 2 / a,
    "negative": lambda m, a, b: -a,
    "absolute": lambda m, a, b: abs(a),
    "sqrt": lambda m, a, b: m.sqrt(abs(a)),
    "floor": lambda m, a, b: m.floor(a) * b,
    "ceil": lambda m, a, b: m.ceil(a) * b,
    "exp2": lambda m, a, b: m.exp2(a * 20),
    "exp": lambda m, a, b: m.exp(a * 5),
    "ldexp": lambda m, a, b: m.ldexp(a, m.floor(b)),
    "log2": lambda m, a, b: m.log2(abs(a)),
    "square": lambda m, a, b: a**2,
    "power": lambda m, a, b: abs(a) ** 2.2,
    "minimum": lambda m, a, b: m.minimum(a, b),
    "maximum": lambda m, a, b: m.maximum(a, b),
    "clip": lambda m, a, b: m.clip(a, -1.0, 2.0),
    "where": lambda m, a, b: m.where((a < b) & (a >= -1) | (b > 3) & (a <= 3.5), a * b, -b),
    "arctan2": lambda m, a, b: m.arctan2(a, b),
    "sigmoid": lambda m, a, b: m.sigmoid(a),
    "detach": lambda m, a, b: m.detach(a) * a * b,
    "dot": lambda m, a, b: dot((a, b, 2.0), (b, b, a)),
}


def run_in_lanes(formula, inputs, outputs):
    """Apply a formula to the rows of an array, as its planes."""
    compiled, read, write = lanewise(formula), simd.plane_reader(len(inputs)), simd.write_planes

    @numba.njit
    def run(source, target):
        for at in range(0, source.shape[1], 16):
            write(target, at, source.shape[1], compiled(read(source, at, source.shape[1])))

    results = np.empty((outputs, len(inputs[0])), np.float32)
    run(np.array(inputs, np.float32), results)
    return results


@cache
def evaluated():
    """Random operands and pulls, and each formula's value and two gradients. One kernel, to compile only once."""

    def everything(planes):
        *operands, pull = planes
        values = [formula(NUMPY, *operands) for formula in FORMULAS.values()]
        return [part for value in values for part in (value, *pull_back([value], [pull], operands))]

    inputs = np.random.default_rng(0).uniform(-4, 4, (3, 1024)).astype(np.float32)
    results = run_in_lanes(everything, inputs, 3 * len(FORMULAS)).reshape(len(FORMULAS), 3, -1)
    return inputs.astype(float), dict(zip(FORMULAS, results, strict=True))


@pytest.mark.parametrize("name", FORMULAS)
def test_values_match_numpy(name):
    (a, b, _), results = evaluated()
    np.testing.assert_allclose(
        results[name][0], FORMULAS[name](NUMPY, a, b), rtol=2e-5, atol=2e-5 if name == "arctan2" else 2e-6
    )


@pytest.mark.parametrize("name", FORMULAS)
def test_gradients_match_torch(name):
    inputs, results = evaluated()
    a, b, pull = (torch.tensor(row, requires_grad=True) for row in inputs)
    expected = torch.autograd.grad(FORMULAS[name](torch, a, b), (a, b), pull.detach(), materialize_grads=True)
    tolerance = 3e-3 if name == "arctan2" else 5e-5  # the slope of a fitted polynomial
    np.testing.assert_allclose(results[name][1:], torch.stack(expected), rtol=tolerance, atol=2e-5)


def test_the_formulas_above_use_every_instruction():
    def operations(term):
        return {term.operation}.union(*map(operations, term.operands)) if isinstance(term, Term) else set()

    used = set().union(*(operations(formula(NUMPY, Term(), Term())) for formula in FORMULAS.values()))
    assert used >= set(instructions.EMITTERS)


def test_edge_values_that_kernels_rely_on():
    def edges(planes):
        whole, wild = planes
        return (
            np.exp2(whole),
            np.log2(np.exp2(whole)),
            np.clip(wild, 0.0, 8.0),
            np.exp(wild),
            np.arctan2(0 * whole, 0 * whole),
        )

    whole, wild = np.arange(-120, 120), np.tile([np.nan, np.inf, -np.inf, 1e30], 60)
    powers, logarithms, clipped, exponentials, angles = run_in_lanes(edges, [whole, wild], 5)
    assert (powers == 2.0**whole).all() and (logarithms == whole).all()
    assert clipped[:4].tolist() == [0, 8, 0, 8]
    assert np.isfinite(exponentials).all() and not angles.any()


def test_conditions_come_back_as_bits_and_scalars_fill_every_lane():
    above, read = lanewise(lambda planes, limit: planes[0] > limit), simd.plane_reader(1)
    values = np.random.default_rng(0).integers(0, 256, 16, np.uint8)
    bits = numba.njit(lambda array: above(read(array, 0, 0), 128))(values)
    assert bits == sum(1 << lane for lane in range(16) if values[lane] > 128)


def test_a_formula_cannot_branch():
    with pytest.raises(TypeError, match="where"):
        max(Term(), 0.0)


def test_records_become_planes_and_back_without_touching_their_neighbours():
    widths = 1, 3, 4, 5, 19
    read, write, write_planes = record_reader(*widths), record_writer(*widths), simd.write_planes

    @numba.njit
    def run(tables, row, planes, copies):
        write_planes(planes, 0, 16, read(tables, row))
        write(copies, row, read(tables, row))

    rng = np.random.default_rng(0)
    for count, row in ((1, 0), (16, 0), (21, 16), (40, 3)):
        tables = tuple(rng.random((count, width), np.float32) for width in widths)
        padded = [np.full((count + 16, width), -1, np.float32) for width in widths]
        planes = np.empty((sum(widths), 16), np.float32)
        run(tables, row, planes, tuple(array[:count] for array in padded))
        assert np.array_equal(planes.T, np.pad(np.hstack(tables), ((0, 16), (0, 0)))[row : row + 16])
        expected = np.full((count + 16, sum(widths)), -1, np.float32)
        expected[row : min(row + 16, count)] = np.hstack(tables)[row : row + 16]
        assert np.array_equal(np.hstack(padded), expected)


@pytest.mark.parametrize("count", [1, 9, 16])
def test_totals_sums_each_plane(count):
    read, write, zeros = simd.plane_reader(count), simd.write_planes, zero_sums(count)

    @numba.njit
    def run(source, target):
        planes = read(source, 0, 16)
        write(target, 0, 0, totals(halved(planes)))
        write(target, 16, 0, totals(halved(add_planes(add_planes(zeros(), planes), planes))))

    planes, sums = np.random.default_rng(0).integers(-99, 99, (count, 16)).astype(np.float32), np.empty((2, 16), "i4")
    run(planes, sums)
    assert np.array_equal(sums, np.outer([1, 2], np.pad(planes.sum(1), (0, 16 - count))))


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setattr(threads, "THREADS", 2)
    threads._pool.cache_clear()


def meet():
    """The threads that ran two jobs which can only finish together."""
    barrier = threading.Barrier(2, timeout=30)
    return set(parallel_map(lambda _: (barrier.wait(), threading.get_ident())[1], range(2)))


@given(st.lists(st.integers(), max_size=200))
def test_parallel_map_keeps_the_order(items):
    assert parallel_map(str, iter(items)) == list(map(str, items))


@pytest.mark.parametrize("in_caller", [True, False])
def test_an_error_on_any_thread_reaches_the_caller(two_threads, in_caller):
    barrier, caller = threading.Barrier(2, timeout=30), threading.get_ident()

    def job(_):
        barrier.wait()
        if (threading.get_ident() == caller) == in_caller:
            raise KeyError("from a job")

    with pytest.raises(KeyError, match="from a job"):
        parallel_map(job, range(2))
    assert len(meet()) == 2


@pytest.mark.parametrize("in_caller", [True, False])
def test_a_thread_that_is_out_of_work_joins_in_a_nested_map(two_threads, in_caller):
    barrier, caller = threading.Barrier(2, timeout=30), threading.get_ident()

    def job(_):
        barrier.wait()
        return len(meet()) if (threading.get_ident() == caller) == in_caller else 0

    assert sorted(parallel_map(job, range(2))) == [0, 2]


def test_deeply_nested_maps_finish(two_threads):
    def leaves(depth):
        return sum(parallel_map(leaves, [depth - 1] * 3)) if depth else 1

    assert leaves(7) == 3**7


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_work_after_a_fork(two_threads):
    assert len(meet()) == 2
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert len(child.apply_async(meet).get(60)) == 2


@given(st.integers(0, 1000), st.integers(1, 100))
def test_parallel_for_visits_everything_once(count, grain):
    visits = np.zeros(count, int)
    parallel_for(lambda first, last, array: np.add.at(array, range(first, last), 1), count, visits, grain=grain)
    assert (visits == 1).all()
    assert all(last - first >= min(grain, count) for first, last in spans(count, grain))


@given(st.lists(st.integers(0, 40), max_size=3).map(tuple), st.sampled_from([np.uint8, np.float32, np.uint64]))
def test_scratch_is_an_aligned_writable_array(shape, dtype):
    array = scratch(shape, dtype)
    assert (array.shape, array.dtype) == (shape, dtype)
    assert array.flags.c_contiguous and array.flags.writeable and array.ctypes.data % 64 == 0


@pytest.mark.parametrize(
    "view_of",
    [
        lambda array: array,
        lambda array: array[1:, ::2].T,
        lambda array: array.view(np.uint32).ravel(),
        memoryview,
        lambda array: torch.from_numpy(array)[2:].detach(),
    ],
)
def test_scratch_is_reused_only_once_every_view_is_gone(view_of):
    buffers.release()
    array = scratch((50, 40))
    address, view = array.ctypes.data, view_of(array)
    del array
    others = [scratch((50, 40)) for _ in range(8)]
    assert address not in [other.ctypes.data for other in others]
    del view
    assert scratch((50, 40)).ctypes.data == address


def test_threads_never_share_scratch(two_threads):
    def job(number):
        array = scratch((50_000,))
        array.fill(number)
        return (array == number).all()

    assert all(parallel_map(job, range(300)))
