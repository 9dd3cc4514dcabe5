"""Reads, counted at the store."""

import numpy as np
import pytest
import zarr

import daskseed
from tests.stores import LAYOUTS, counted, opened_files, write_zarr

pytestmark = pytest.mark.usefixtures("small_blocks")


def files_of(path, rows=None):
    """The stored objects that hold some rows, or all of them."""
    array = zarr.open_array(path, mode="r")
    height, width = array.shards or array.chunks
    bands = range(-(-array.shape[0] // height)) if rows is None else set(np.asarray(rows) // height)
    return {array.metadata.encode_chunk_key((i, j)) for i in bands for j in range(-(-array.shape[1] // width))}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("method", [daskseed.afkmc2, daskseed.afkmc2_c])
def test_one_read_and_the_first_centres_chunks(tmp_path, X, layout, method):
    path = write_zarr(tmp_path / "x.zarr", X, **LAYOUTS[layout])
    array, counts = counted(path)
    _, rows = method(array, 20, random_state=0, return_indices=True)
    first = files_of(path, rows[:1])
    assert {key for key, _ in counts} == files_of(path)
    assert {key: count for (key, part), count in counts.items() if key not in first} == dict.fromkeys(
        files_of(path) - first, 1
    )
    assert max(counts.values()) <= 2
    if layout != "sharded":
        with opened_files(path) as opened:
            method(path, 20, random_state=0)
        assert opened == {key: 1 + (key in first) for key in files_of(path)}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("method", ["kmc2", "cached"])
def test_only_the_candidates_chunks_are_read_once_each(tmp_path, X, layout, method):
    path = write_zarr(tmp_path / "x.zarr", X, **LAYOUTS[layout])
    array, counts = counted(path)
    options = {"random_state": 3, "return_indices": True}
    if method == "cached":
        options["cache"] = tmp_path / "cache.zarr"
        daskseed.afkmc2_c(path, 9, **options)
    function = daskseed.kmc2 if method == "kmc2" else daskseed.afkmc2_c
    # With chains of length 1, the candidates are the centres.
    _, rows = function(array, 4, 1, **options)
    assert {key for key, _ in counts} == files_of(path, rows)
    counts.clear()
    function(array, 20, 10, **options)
    assert {count for (_, part), count in counts.items() if "Suffix" not in part} == {1}


def test_nan_is_found_by_the_one_read(tmp_path, X):
    broken = X.copy()
    broken[3210, 4] = np.nan
    array, counts = counted(write_zarr(tmp_path / "x.zarr", broken, chunks=(500, 6)))
    with pytest.raises(ValueError, match="row 3210, column 4 holds NaN"):
        daskseed.afkmc2(array, 5, random_state=0)
    assert sum(counts.values()) <= 9


def test_fallbacks_share_one_pool(tmp_path):
    X = np.zeros((60_000, 2))
    X[::1000] = np.random.default_rng(0).standard_normal((60, 2))
    array, counts = counted(write_zarr(tmp_path / "x.zarr", X, chunks=(6000, 2)))
    assert len(np.unique(daskseed.kmc2(array, 30, 2, random_state=0), axis=0)) == 30
    assert max(counts.values()) <= 3


@pytest.mark.parametrize("function", [daskseed.proposal, lambda data: daskseed.inertia(data, np.zeros((2, 6)))])
def test_proposal_and_inertia_read_once(store, function):
    array, counts = counted(store)
    function(array)
    assert 8 <= sum(counts.values()) <= 9


@pytest.mark.parametrize(
    ("name", "k"), [("kdd04_bio.zarr", 200), ("sipu_birch1.npz", 100), ("california_housing.npz", 50)]
)
def test_kmpp_reads_public_data_at_most_three_times(tmp_path, public_data, name, k):
    path = public_data / name
    if path.suffix == ".npz":
        path = write_zarr(tmp_path / "x.zarr", np.load(path)["X"], chunks=(2000, 8))
    array, counts = counted(path)
    _, rows = daskseed.kmpp(array, k, random_state=0, return_indices=True)
    assert max(count - (key in files_of(path, rows[:1])) for (key, _), count in counts.items()) <= 3
