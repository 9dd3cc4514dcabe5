import shutil

import numcodecs
import numpy as np
import pytest
import zarr

import daskseed
from tests import oracles
from tests.stores import LAYOUTS, blobs, counted, write_zarr

pytestmark = pytest.mark.usefixtures("small_blocks")
ORIGIN = np.zeros((1, 6))


def second_band(path):
    key = zarr.open_array(path, mode="r").metadata.encode_chunk_key((1, 0))
    return key, path / key


def test_a_mistyped_path_is_named_and_not_created(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"typo\.zarr does not exist"):
        daskseed.afkmc2(tmp_path / "typo.zarr", 2)
    assert not list(tmp_path.iterdir())


def test_a_group_with_several_arrays_lists_them(tmp_path, X):
    group = zarr.create_group(tmp_path / "g.zarr")
    group.create_array("a", data=X)
    group.create_array("sub/b", data=X + 1)
    with pytest.raises(ValueError, match=r"'a', 'sub/b'.*component="):
        daskseed.afkmc2(tmp_path / "g.zarr", 2)
    with pytest.raises(ValueError, match=r"component='c'.*'a', 'sub/b'"):
        daskseed.read(group, component="c")
    np.testing.assert_array_equal(daskseed.read(group, component="sub/b").array, X + 1)


@pytest.mark.parametrize("layout", ["rows", "column-split", "sharded", "version 2", "transposed"])
@pytest.mark.parametrize("wrapped", [False, True])
def test_an_absent_chunk_stops_fills_or_skips(tmp_path, X, layout, wrapped):
    path = write_zarr(tmp_path / "x.zarr", X, fill_value=7, **LAYOUTS[layout])
    key, file = second_band(path)
    file.unlink()
    data = counted(path)[0] if wrapped else path
    for call in (lambda: daskseed.afkmc2(data, 3), lambda: daskseed.kmc2(data, 3), daskseed.read(data).array.compute):
        with pytest.raises(OSError, match=f'chunk {key} .*absent_chunks="fill".*"skip"'):
            call()
    filled = zarr.open_array(path)[:]
    np.testing.assert_array_equal(daskseed.read(data, absent_chunks="fill").array, filled)
    skipping, whole = daskseed.read(data, absent_chunks="skip"), filled[:, 0] != 7
    np.testing.assert_array_equal(skipping.array, X[whole])
    for method in (daskseed.afkmc2, daskseed.kmc2, daskseed.kmpp):
        assert whole[method(skipping, 50, return_indices=True)[1]].all()


def test_a_fill_value_of_nan_is_no_data(tmp_path, X):
    path = write_zarr(tmp_path / "x.zarr", X, chunks=(500, 6), fill_value=np.nan)
    second_band(path)[1].unlink()
    found = daskseed.inertia(daskseed.read(path, missing="skip"), ORIGIN)
    assert found == pytest.approx(oracles.inertia(np.delete(X, np.s_[500:1000], axis=0), ORIGIN))


DAMAGED_LAYOUTS = {
    **{name: LAYOUTS[name] for name in ("rows", "sharded", "uncompressed", "checksum", "transposed")},
    "blosc": {"chunks": (500, 6), "compressors": zarr.codecs.BloscCodec()},
    "blosc 2": {"chunks": (500, 6), "compressors": numcodecs.Blosc(), "zarr_format": 2},
}


@pytest.mark.parametrize("layout", DAMAGED_LAYOUTS)
@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_chunk_that_is_cut_short_is_named(tmp_path, X, layout, share, wrapped):
    path = write_zarr(tmp_path / "x.zarr", X, **DAMAGED_LAYOUTS[layout])
    key, file = second_band(path)
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * share)])
    with pytest.raises(OSError, match=f"chunk {key} .* is damaged"):
        daskseed.inertia(daskseed.read(counted(path)[0] if wrapped else path, absent_chunks="fill"), ORIGIN)


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_checksum_catches_a_flipped_bit(tmp_path, X, wrapped):
    path = write_zarr(tmp_path / "x.zarr", X, chunks=(100, 6), compressors=zarr.codecs.Crc32cCodec())
    key, file = second_band(path)
    data = bytearray(file.read_bytes())
    data[100] ^= 1
    file.write_bytes(data)
    with pytest.raises(OSError, match=f"chunk {key} .* is damaged"):
        daskseed.inertia(counted(path)[0] if wrapped else path, ORIGIN)


@pytest.mark.parametrize("compressor", [zarr.codecs.ZstdCodec(), zarr.codecs.BloscCodec()])
def test_a_large_chunk_is_decoded_whole_or_not_at_all(tmp_path, compressor):
    X = blobs(60_000)
    path = write_zarr(tmp_path / "x.zarr", X, chunks=(30_000, 6), compressors=compressor)
    np.testing.assert_array_equal(daskseed.read(path).array, X)
    other = write_zarr(tmp_path / "other.zarr", X, chunks=(25_000, 6), compressors=compressor)
    shutil.copy(second_band(other)[1], second_band(path)[1])
    with pytest.raises(OSError, match=r"chunk c/1/0 .* is damaged"):
        daskseed.inertia(path, ORIGIN)
