"""Generated files and options, against each format's own library or plain Python."""

import datetime
import decimal
import operator

import datasets
import netCDF4
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import rasterio
import xarray as xr

import daskseed
from daskseed.errors import ArgumentError, DaskseedError, DataError, StoreError

RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">=": operator.ge,
    "in": lambda value, values: value in values,
    "not in": lambda value, values: value not in values,
}
MOMENT = pd.Timestamp("2025-01-31 12:00")
COLUMNS = {
    "int8": (pa.int8(), [-3, 0, 2, 10]),
    "uint64": (pa.uint64(), [0, 7, 2**63 + 1, 2**64 - 1]),
    "float": (pa.float64(), [-0.5, -0.0, 0.0, 2.5, 10.0, float("nan")]),
    "bool": (pa.bool_(), [False, True]),
    "text": (pa.string(), ["de", "en", "a b"]),
    "bytes": (pa.binary(), [b"a", b"\xff"]),
    "decimal": (pa.decimal128(9, 2), [decimal.Decimal(text) for text in ("-1.25", "2.50", "10.00")]),
    "date": (pa.date32(), [datetime.date(2024, 12, 31), datetime.date(2025, 1, 2)]),
    "nanoseconds": (pa.timestamp("ns"), [MOMENT + pd.Timedelta(step, "ns") for step in (0, 1, 999, 10**9)]),
    "zoned": (pa.timestamp("ns", "Asia/Tokyo"), [MOMENT.tz_localize("UTC") + pd.Timedelta(n, "ns") for n in (0, 5)]),
}


def rows(*arguments, **options):
    return daskseed.read(*arguments, **options).array.compute()


def forms_of(table, kind, folder):
    pq.write_table(table, folder / "t.parquet", row_group_size=3)
    pyarrow.feather.write_feather(table, folder / "t.arrow", chunksize=7)
    polars.from_arrow(table).write_ipc(folder / "polars.arrow")
    yield from (table, polars.from_arrow(table), folder / "t.parquet", folder / "t.arrow", folder / "polars.arrow")
    if kind in ("int8", "bool", "text", "date"):
        pq.write_to_dataset(table, folder / "parts", partition_cols=["key"])
        yield folder / "parts"


@pytest.mark.parametrize("kind", COLUMNS)
def test_filters_keep_the_rows_that_python_would(kind, tmp_path):
    rng = np.random.default_rng(0)
    arrow_type, pool = COLUMNS[kind]
    values = [[*pool, None][i] for i in np.sort(rng.integers(len(pool) + 1, size=30))]
    table = pa.table({"key": pa.array(values, arrow_type), "x": np.arange(30.0)})
    known = [value for value in pool if value == value]
    for form in forms_of(table, kind, tmp_path):
        for relation, meets in RELATIONS.items():
            given = [known[i] for i in rng.integers(len(known), size=2)]
            given = given if "in" in relation else given[0]
            expected = [i for i, value in enumerate(values) if value is not None and meets(value, given)]
            try:
                found = sorted(rows(form, columns=["x"], filters=[("key", relation, given)]).ravel())
            except DataError as error:
                found = [] if "no row meets" in str(error) else error
            assert found == expected, (form, relation, given)


@pytest.mark.parametrize("bound", [2.5, "2.5", 3])
def test_partitions_of_fractions_are_numbers(bound, tmp_path):
    pq.write_to_dataset(pa.table({"key": [0.5, 2.0, 10.0], "x": [0.0, 1, 2]}), tmp_path, partition_cols=["key"])
    assert rows(tmp_path, filters=[("key", ">", bound)]).tolist() == [[2]]


@pytest.mark.parametrize("new_writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_files_are_joined_as_arrow_would_or_refused(new_writer, tmp_path):
    def joined(*tables):
        for number, table in enumerate(tables):
            with new_writer(tmp_path / f"{number}.arrow", table.schema) as writer:
                writer.write(table)
        return rows(tmp_path).ravel().tolist()

    first = pa.table({"a": pa.array([5], pa.int8())})
    for later in (pa.array([2**40 + 1]), pa.array([0.1]), pa.array([3], pa.uint8())):
        tables = [first, pa.table({"a": later})]
        assert joined(*tables) == pa.concat_tables(tables, promote_options="permissive")["a"].to_pylist()
    for other in ({"a": ["5"]}, {"a": pa.array([7], pa.timestamp("s"))}, {"a": [1], "b": [2]}):
        with pytest.raises(DataError, match="make the files agree"):
            joined(first, pa.table(other))


def test_a_hugging_face_data_set_is_what_its_library_shows(tmp_path):
    data = datasets.Dataset.from_dict({"a": [1.5, 2.5], "b": [3.5, 4.5]})
    data.save_to_disk(tmp_path)
    datasets.load_from_disk(tmp_path).map(lambda row: {"a": 0.0})
    assert rows(tmp_path).tolist() == [[1.5, 3.5], [2.5, 4.5]]
    assert rows(data.with_format("numpy", columns=["b"])).tolist() == [[3.5], [4.5]]
    with pytest.raises(ArgumentError, match="transform"):
        rows(data.with_transform(dict))


@pytest.mark.parametrize("seed", range(16))
def test_netcdf_files_are_joined_as_xarray_would_or_refused(seed, tmp_path):
    rng = np.random.default_rng(seed)
    changes = ["none", "none", "epoch", "far future", "level", "grid", "crs", "calendar"]
    change = changes[seed % len(changes)]
    for number in range(2):
        differs = {change} if number else set()
        year = 2290 if "far future" in differs else 2010 if "epoch" in differs else 2000
        clock = {"units": f"days since {year}-01-01", "calendar": "360_day" if "calendar" in differs else "standard"}
        coordinates = {
            "time": ("time", [2 * number, 2 * number + 1], clock),
            "level": 500 + ("level" in differs),
            "lat": (("y", "x"), np.arange(6.0).reshape(2, 3) + ("grid" in differs)),
            "crs": ((), 0, {"grid_mapping_name": "mercator", "standard_parallel": 10 + ("crs" in differs)}),
        }
        xr.Dataset({"v": (("time", "y", "x"), rng.random((2, 2, 3)))}, coordinates).to_netcdf(tmp_path / f"{number}.nc")
    if change in changes[4:]:
        with pytest.raises(DataError, match="differs from"):
            daskseed.read(tmp_path, feature_dim="x")
        return
    cftimes = xr.coders.CFDatetimeCoder(use_cftime=True)
    expected = xr.concat([xr.load_dataset(tmp_path / f"{n}.nc", decode_times=cftimes) for n in range(2)], "time")["v"]
    data = daskseed.read(tmp_path, feature_dim="x")
    np.testing.assert_array_equal(data.array, expected.values.reshape(-1, 3))
    labels = daskseed.KMeans.from_centers(np.eye(3)).predict(data)
    assert [str(time)[:10] for time in labels.time.values] == [str(time)[:10] for time in expected.time.values]


@pytest.mark.parametrize("name", ["valid_range", "VALID_RANGE"])
def test_a_valid_range_counts_as_in_netcdf4(name, tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("cell", 5), file.createDimension("band", 1)
        file.createVariable("v", "f4", ("cell", "band"))[:] = np.arange(5.0)[:, None]
        file["v"].setncattr(name, np.float32([1, 9]))
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert rows(tmp_path / "a.nc", feature_dim="band").ravel().tolist() == file["v"][:].compressed().tolist()


def test_weights_with_other_dimensions_are_not_taken_by_position():
    data = daskseed.read(xr.DataArray(np.ones((2, 2, 1)), dims=("lat", "lon", "band")), feature_dim="band")
    with pytest.raises(ArgumentError, match="rename them"):
        daskseed.inertia(data, [[0]], sample_weight=xr.DataArray(np.eye(2), dims=("longitude", "latitude")))


PLACE = {"driver": "GTiff", "crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 0, 0, -10, 0), "dtype": "int16"}


@pytest.mark.parametrize("seed", range(10))
def test_a_raster_is_what_rasterio_reads_less_its_unwritten_tiles(seed, tmp_path, small_blocks, server):
    import s3fs

    rng = np.random.default_rng(seed)
    count, height, width = rng.integers(1, 4), *rng.integers(33, 70, 2)
    profile = {"count": count, "height": height, "width": width, "nodata": rng.choice([None, 3])}
    profile |= {"tiled": True, "blockxsize": 16, "blockysize": 16, "interleave": rng.choice(["band", "pixel"])}
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=seed % 4 == 0),
        rasterio.open(tmp_path / "a.tif", "w", sparse_ok=True, **PLACE, **profile) as file,
    ):
        file.write(rng.integers(1, 99, (count, 32, width), np.int16), window=((0, 32), (0, width)))
        if seed % 2 == 0 and file.nodata is None:
            file.write_mask(rng.random((height, width)) < 0.9)
    with rasterio.open(tmp_path / "a.tif") as file:
        expected = np.ma.compress_rows(file.read(masked=True)[:, :32].reshape(count, -1).T)
    s3fs.S3FileSystem(**server[1]).mkdir(f"rasters{seed}")
    s3fs.S3FileSystem(**server[1]).put(f"{tmp_path}/", f"rasters{seed}/", recursive=True)
    for path, keys in ((tmp_path / "a.tif", None), (f"s3://rasters{seed}/a.tif", server[1])):
        found = rows(path, absent_chunks="skip", storage_options=keys)
        assert sorted(found.tolist()) == sorted(expected.tolist())
    if profile["nodata"] is None:
        with pytest.raises(StoreError, match="absent_chunks"):
            rows(tmp_path / "a.tif")


def test_a_denied_sidecar_is_not_an_absent_one(tmp_path, server, gate):
    import s3fs

    with rasterio.open(tmp_path / "a.tif", "w", count=1, height=4, width=4, **PLACE) as file:
        file.write(np.ones((1, 4, 4), np.int16))
    s3fs.S3FileSystem(**server[1]).mkdir("denied")
    s3fs.S3FileSystem(**server[1]).put(str(tmp_path / "a.tif"), "denied/a.tif")
    gate.before = lambda number: gate.requests[number - 1][1].endswith(".msk")
    with pytest.raises(StoreError, match=r"a\.tif\.msk"):
        daskseed.read("s3://denied/a.tif", storage_options=server[1])


def test_a_tiff_of_several_pages_is_refused(tmp_path):
    for more in ({}, {"APPEND_SUBDATASET": "YES"}):
        with rasterio.open(tmp_path / "a.tif", "w", count=1, height=4, width=4, **PLACE, **more) as file:
            file.write(np.ones((1, 4, 4), np.int16))
    with pytest.raises(DataError, match="2 pages"):
        daskseed.read(tmp_path / "a.tif")


@pytest.mark.parametrize("seed", range(30))
def test_text_gives_every_row_that_was_written_or_a_refusal(seed, tmp_path):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20, rng.integers(2, 4))).round(3)
    X[0] = np.arange(X.shape[1]) if seed % 3 == 0 else X[0]
    sep = rng.choice([",", ";", "\t", " "])
    words = (
        rng.choice(["w", "it's", '"Good', 'night"', "x-y"] if sep == " " else ["w", "it's"], 20) if seed % 2 else None
    )
    lines = [
        sep.join([*([] if words is None else [words[i]]), *(f"{value:g}" for value in row)]) for i, row in enumerate(X)
    ]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    options = {"decimal": "."} | ({} if words is None else {"id": "column0"})
    np.testing.assert_array_equal(rows(tmp_path / "a.txt", header=False, **options), X)
    try:
        guessed = rows(tmp_path / "a.txt", **options)
    except DaskseedError:
        assert seed % 3 == 0
    else:
        np.testing.assert_array_equal(guessed, X)
