"""The LLVM tiles against their plain twin, at every vector width, whatever this processor has."""

import importlib.util
import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from daskseed.kernels import target
from daskseed.kernels.norms import ABSOLUTES, LARGEST, SQUARES
from daskseed.kernels.rows import as_rows, float_type


def built_for(name):
    spec = importlib.util.find_spec(f"daskseed.kernels.{name}")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def every_tile(tiles, is_compiled=True):
    """NumPy makes the arrays, since numba would take seconds to compile that."""

    def fill(rows, centers, lines, norm, side, picks, masses, padded, panel, out):
        transposed, costs, table, by_differences, by_products, moved, least, sums = out
        width, lanes = rows.shape[1], len(picks)
        for lane in range(0, lanes, side):
            for j in range(0, width, side):
                tiles.transpose_square(rows, picks, transposed, lane, j)
                tiles.transpose_square(rows, picks, panel, lane, j)
        tiles.keep_two_nearest(panel, centers, norm, by_differences)
        tiles.write_costs(panel, centers, norm, table, lanes)
        tiles.shift_panel(panel, centers, by_products)
        tiles.keep_two_least_products(panel, lines, by_products)
        for i in range(lanes):
            costs[i] = tiles.cost(rows, i, centers, i % len(centers), norm)
        tiles.add_difference(moved, 0, 0.75, 0.25, rows, 3, centers, len(centers) - 1)
        tiles.add_row(sums, 0, 0.3, rows, 5)
        tiles.prefetch(rows, 63)
        for i in range(len(least)):
            least[i] = tiles.cheapest_to_join(padded, i, masses, 5 + 3 * i, 2.0)

    fill = numba.njit(fill) if is_compiled else fill

    def run(rows, centers, lines, norm, lanes, side):
        panel, transposed = np.ones((2, rows.shape[1] + 1, lanes), rows.dtype)
        table = np.zeros((len(centers), 2 * lanes), rows.dtype)
        states = np.empty((3, lanes), rows.dtype), np.empty((4, lanes), rows.dtype)
        out = (transposed, np.empty(lanes), table, *states, centers.copy(), np.empty(16, int), np.ones(centers.shape))
        given = (np.arange(lanes)[::-1].copy(), np.abs(rows[:, 0]) + 1, np.abs(np.resize(rows, (16, 64))))
        fill(rows, centers, lines, norm, side, *given, panel, out)
        return out

    return run


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("vector_bytes", "vectors"), [(16, 4), (16, 2), (32, 2), (64, 4)])
def test_the_tiles_agree_with_their_twin(vector_bytes, vectors, dtype, monkeypatch):
    monkeypatch.setattr(target, "TARGET", target.Target(vector_bytes, vectors))
    monkeypatch.setitem(sys.modules, "daskseed.kernels.vectors", built_for("vectors"))
    # Compiling takes seconds, and the twin is the same code at every width.
    llvm, plain = every_tile(built_for("tiles")), every_tile(built_for("plain_tiles"), vector_bytes == 32)
    side, rng = vector_bytes // np.dtype(dtype).itemsize, np.random.default_rng(0)
    for width, k in [(3, 2), (16, 1), (19, 6), (37, 15)]:
        rows, centers, lines = (
            rng.standard_normal(shape, dtype) for shape in [(64, width), (k, width), (k, width + 1)]
        )
        for norm in (None, SQUARES, ABSOLUTES, LARGEST):
            found, expected = (run(rows, centers, lines, norm, side * vectors, side) for run in (llvm, plain))
            np.testing.assert_array_equal(found[0][:width].T[::-1], rows[: side * vectors])
            np.testing.assert_array_equal(found[1], expected[1])
            for ours, twins in zip(found, expected, strict=True):
                np.testing.assert_allclose(ours, twins, rtol=100 * np.finfo(dtype).eps, atol=100 * np.finfo(dtype).eps)


WITHOUT_TILES = """
import sys
sys.modules["daskseed.kernels.vectors"] = None
import daskseed, numpy as np
from tests import oracles, stores
X = stores.blobs(5000, 20).astype("f4")
assert np.isclose(daskseed.inertia(X, X[:30]), oracles.inertia(X, X[:30]), rtol=1e-12)
"""


def test_the_setting_runs_without_the_tiles():
    subprocess.run([sys.executable, "-c", WITHOUT_TILES], env=os.environ | {"DASKSEED_KERNELS": "plain"}, check=True)


@pytest.mark.parametrize("stored", ["f4", "f8", ">f4", "u2", "i4"])
def test_columns_of_any_shape_become_rows(stored):
    rng = np.random.default_rng(0)
    for count, width in rng.integers(1, 40, (60, 2)):
        columns = rng.integers(1000, size=(width, count)).astype(stored)
        rows = as_rows(columns.T, float_type(columns.dtype))
        assert rows.flags.c_contiguous
        np.testing.assert_array_equal(rows, columns.T)
