"""Lists, patterns and filters; files of vectors; and cells with their names."""

import datetime
import uuid
from pathlib import Path

import anndata
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
import zarr

import daskseed
from tests import oracles
from tests.formats import NAMES, csr, frame
from tests.stores import blobs

pytestmark = pytest.mark.usefixtures("small_blocks")

X = blobs()
ODD = "x' OR '1'='1"
TABLE = frame(X).assign(lang=np.array(["en", "de", ODD, "fr"])[np.arange(4000) % 4], year=2000 + np.arange(4000) // 400)
TABLE = TABLE.assign(doc=np.arange(4000) * 7, quality=np.arange(4000) % 5.0)


def written(write, path):
    write(path)
    return path


TABLES = {
    "Parquet": lambda to: written(lambda path: TABLE.to_parquet(path, row_group_size=300), to),
    "partitions": lambda to: written(lambda path: TABLE.to_parquet(path, partition_cols=["year"]), to),
    "CSV": lambda to: written(lambda path: TABLE.to_csv(path, index=False), to.with_suffix(".csv")),
    "Feather": lambda to: written(lambda path: TABLE.to_feather(path, chunksize=900), to),
    "pandas": lambda to: TABLE,
    "Dask": lambda to: dd.from_pandas(TABLE, 7),
    "Arrow": lambda to: pa.table(TABLE),
    "Polars": lambda to: polars.from_pandas(TABLE).lazy(),
    "DuckDB": lambda to: duckdb.connect().from_df(TABLE),
}


@pytest.mark.parametrize("kind", TABLES)
def test_filters_ids_and_weights_in_every_table(kind, tmp_path):
    filters = [[("lang", "in", [ODD, "de"]), ("year", ">=", 2007)], [("doc", "<", 70)]]
    kept = TABLE[(TABLE["lang"].isin([ODD, "de"]) & (TABLE["year"] >= 2007)) | (TABLE["doc"] < 70)]
    data = daskseed.read(
        TABLES[kind](tmp_path / "t"), columns=NAMES, id=["doc", "lang"], weight="quality", filters=filters
    )
    np.testing.assert_array_equal(data.array, kept[NAMES])
    assert daskseed.inertia(data, X[:3]) == pytest.approx(oracles.inertia(kept[NAMES].values, X[:3], kept["quality"]))
    daskseed.KMeans.from_centers(X[:3]).write_labels(data, tmp_path / "out.parquet")
    ids = pd.read_parquet(tmp_path / "out.parquet").astype({"doc": int})  # CSV's ids stay text
    assert ids[["doc", "lang"]].values.tolist() == kept[["doc", "lang"]].values.tolist()


def test_other_partitions_are_not_opened(tmp_path):
    folder = TABLES["partitions"](tmp_path / "t")
    for path in folder.glob("year=200[0-8]/*"):
        path.write_bytes(b"PAR1 spoilt")
    assert daskseed.read(folder, columns=NAMES, filters=[("year", "==", 2009)]).array.compute().shape == (400, 6)


def test_lists_keep_their_order_and_odd_names_open(tmp_path):
    names = ["b[1].npy", "a*.npy", "ab.npy"]
    for name, part in zip(names, np.split(X, [100, 300]), strict=True):
        np.save(tmp_path / name, part)
    np.testing.assert_array_equal(daskseed.read([tmp_path / name for name in names]).array, X)
    assert daskseed.read(tmp_path / "a*.npy").shape[0] == 200
    assert daskseed.read(tmp_path / "a?.npy").shape[0] == 3900


@pytest.mark.parametrize(
    ("suffix", "dtype"),
    [("fvecs", "f4"), ("bvecs", "u1"), ("ivecs", "i4"), ("fbin", "f4"), ("u8bin", "u1"), ("i8bin", "i1")],
)
def test_files_of_vectors(suffix, dtype, tmp_path, on_cluster):
    values = np.abs(X).astype(dtype)
    if suffix.endswith("vecs"):
        content = b"".join(np.int32(6).tobytes() + row.tobytes() for row in values)
    else:
        content = np.int32(values.shape).tobytes() + values.tobytes()
    (path := tmp_path / f"base.{suffix}").write_bytes(content)
    np.testing.assert_array_equal(daskseed.read(path).array, values)
    np.testing.assert_array_equal(
        on_cluster(daskseed.kmc2, path, 5, random_state=0), daskseed.kmc2(values, 5, random_state=0)
    )
    path.write_bytes(content[:-1])
    with pytest.raises(ValueError, match=r"copy (or write )?it again"):
        daskseed.read(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["object", "view", "h5ad", "zarr"])
@pytest.mark.parametrize("form", [np.asarray, csr])
def test_cells_keep_their_names_and_genes_can_be_picked(form, kind, tmp_path, on_cluster):
    names = pd.Index([f"AAC-{i}" for i in range(len(X))], name="barcode")
    cells = anndata.AnnData(form(X), pd.DataFrame(index=names), pd.DataFrame(index=NAMES), obsm={"X_pca": X[:, :2]})
    cells = cells[100:] if kind == "view" else cells
    given = written(getattr(cells, f"write_{kind}"), tmp_path / f"c.{kind}") if kind in ("h5ad", "zarr") else cells
    values = X[-len(cells) :]
    model = daskseed.KMeans(4, random_state=0).fit(daskseed.read(given, columns=["e", "b"]))
    assert list(model.named_centers()) == ["e", "b"]
    labels = oracles.costs(values[:, [4, 1]], model.cluster_centers_).argmin(axis=1)
    on_cluster(model.write_labels, given, tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").to_dict("list") == {
        "barcode": list(cells.obs_names),
        "cluster": list(labels),
    }
    model.write_labels(given, tmp_path / "out")
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "out"), labels)
    model = daskseed.KMeans(4, random_state=0).fit(daskseed.read(given, component="obsm/X_pca"))
    np.testing.assert_array_equal(
        model.predict(given), oracles.costs(values[:, :2], model.cluster_centers_).argmin(axis=1)
    )
    with pytest.raises(ValueError, match="'CD4', which the AnnData lacks"):
        daskseed.read(given, columns=["a", "CD4"])
    with pytest.raises(ValueError, match="choose one of 'X', 'obsm/X_pca'"):
        daskseed.read(given, component="pca")


HOURS = pd.DataFrame({"x": np.arange(72.0) ** 0.5, "t": pd.date_range("2025-01-01", periods=72, freq="h")})
HOURS = HOURS.assign(day=HOURS["t"].dt.strftime("%Y-%m-%d"), big=2**60 + np.arange(72), kind=["a", "b", None] * 24)
HOURS = HOURS.assign(zoned=HOURS["t"].dt.tz_localize("Asia/Tokyo"))
HOURS = HOURS.assign(stamp=HOURS["t"].dt.strftime("%Y-%m-%d %H:%M:%S.000000000+09:00").mask(HOURS.index == 71, "NA"))


@pytest.mark.parametrize("form", ["t.csv", "t.parquet", "pandas", "polars", "lazy"])
def test_a_filter_keeps_the_same_rows_in_every_format(form, tmp_path):
    HOURS.to_csv(tmp_path / "t.csv", index=False, date_format="%Y-%m-%dT%H:%M:%S%z")
    HOURS.to_parquet(tmp_path / "t.parquet", row_group_size=10)
    categories = polars.from_pandas(HOURS).with_columns(polars.col("kind").cast(polars.Categorical))
    source = {"pandas": HOURS, "polars": categories, "lazy": categories.lazy()}.get(form, tmp_path / form)
    for condition, rows in [
        (("t", "<", datetime.datetime(2025, 1, 2, 12)), range(36)),
        (("t", ">=", np.datetime64("2025-01-03")), range(48, 72)),
        (("day", ">=", pd.Timestamp("2025-01-02")), range(24, 72)),
        (("day", "in", [datetime.date(2025, 1, 2)]), range(24, 48)),
        (("t", ">", "2025-01-02 12:00"), range(37, 72)),
        (("t", "==", "2025-01-02 12:00"), [36]),
        (("day", "<", "2025-01-02"), range(24)),
        (("zoned", ">=", "2025-01-03"), range(48, 72)),
        (("zoned", "<", "2025-01-01T00:00Z"), range(9)),
        (("zoned", "in", ["2025-01-01T09:00", datetime.date(2025, 1, 2)]), [9, 24]),
        (("stamp", ">=", "2025-01-03T20:00"), range(68, 71)),
        (("stamp", "<=", "2025-01-01T00:00+00:00"), range(10)),
        (("big", "==", str(2**60 + 1)), [1]),
        (("big", ">", 2**60 + 69), [70, 71]),
        (("kind", "!=", "a"), range(1, 72, 3)),
    ]:
        found = daskseed.read(source, columns="x", id="kind", filters=[condition]).array
        np.testing.assert_allclose(np.ravel(found.compute()), np.sqrt(rows), err_msg=str(condition))
    with pytest.raises(ValueError, match="compares column 'stamp'"):
        daskseed.read(source, columns="x", filters=[("stamp", "in", ["2025-01-01T00:00Z", "2025-01-02T00:00"])])


@pytest.mark.parametrize("day", [datetime.date(2025, 1, 2), "2025-01-02"])
@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_dates_that_could_be_read_two_ways_are_not_compared(name, day, tmp_path):
    table = HOURS.assign(t=HOURS["t"].dt.strftime("%m/%d/%Y"))
    table.to_csv(tmp_path / "t.csv", index=False)
    table.to_parquet(tmp_path / "t.parquet", row_group_size=24)
    with pytest.raises(ValueError, match="write dates as 2025-01-31"):
        daskseed.read(tmp_path / name, columns="x", filters=[("t", "<", day)])


@pytest.mark.parametrize("form", ["DuckDB's Parquet", "Arrow's Parquet", "Arrow", "pandas"])
def test_uuids_stay_uuids_in_filters_labels_and_profiles(form, tmp_path):
    keys = [uuid.UUID(int=7919**7 * i) for i in range(1, 41)]
    table = frame(X[:40]).assign(key=keys, tenant=keys[:4] * 10)
    duckdb.connect().from_df(table).write_parquet(str(tmp_path / "DuckDB's Parquet"))
    table.to_parquet(tmp_path / "Arrow's Parquet")
    source = {"Arrow": pa.table(table), "pandas": table}.get(form, tmp_path / form)
    data = daskseed.read(source, id="key", filters=[("tenant", "in", [keys[1], str(keys[3]).upper()])])
    model = daskseed.KMeans.from_centers(X[[1, 3]])
    for name in ("out.parquet", "out.csv"):
        model.write_labels(data, tmp_path / name)
    assert pd.read_parquet(tmp_path / "out.parquet")["key"].tolist() == keys[1::2]
    assert pd.read_csv(tmp_path / "out.csv")["key"].tolist() == list(map(str, keys[1::2]))
    assert model.describe(data, n_examples=1)["examples"].tolist() == [[keys[1]], [keys[3]]]
    model.write_labels(data, tmp_path / "grouped.parquet", grouped=True)
    assert sorted(pd.read_parquet(tmp_path / "grouped.parquet")["key"]) == keys[1::2]
    assert daskseed.read(source, id="key", filters=[("tenant", "==", str(keys[2]))]).shape == (10, 6)
    with pytest.raises(ValueError, match="compares column 'tenant'"):
        daskseed.read(source, id="key", filters=[("tenant", "==", "acme")])


CODES = pd.DataFrame({"x": np.arange(12.0) ** 0.5, "code": ["011", "11", "0111"] * 4, "month": ["01", "12"] * 6})


@pytest.mark.parametrize("form", ["t.csv", "partitions"])
def test_codes_keep_their_leading_zeros_and_padded_numbers_do_not(form, tmp_path):
    CODES.to_csv(tmp_path / "t.csv", index=False)
    CODES.to_parquet(tmp_path / "partitions", partition_cols=["code", "month"])
    cases = [
        (("code", "==", "011"), CODES["code"] == "011"),
        (("code", "!=", "11"), CODES["code"] != "11"),
        (("code", "in", ["11", "0111"]), CODES["code"] != "011"),
        (("month", "==", "1"), CODES["month"] == "01"),
        (("month", "!=", "01"), CODES["month"] == "12"),
        (("month", "<", 2), CODES["month"] == "01"),
    ]
    if form == "t.csv":
        cases += [(("code", "==", 11), CODES["code"] != "0111"), (("code", ">", "20"), CODES["code"] == "0111")]
    for condition, kept in cases:
        found = daskseed.read(tmp_path / form, columns="x", filters=[condition]).array.compute()
        np.testing.assert_allclose(np.sort(found.ravel()), CODES["x"][kept], err_msg=str(condition))


@pytest.mark.parametrize(
    ("codes", "id"),
    [
        (["1.10", "1.1", "2.0"], "code"),
        (["12345678901234567891", "12345678901234567890", "1"], None),
        (["1234", "A7", "9900"], None),
    ],
)
def test_text_matches_an_id_or_code_in_csv_as_it_is_written(codes, id, tmp_path):
    pd.DataFrame({"code": codes, "x": [0.5, 1.5, 2.5]}).to_csv(tmp_path / "t.csv", index=False)
    data = daskseed.read(tmp_path / "t.csv", columns="x", id=id, filters=[("code", "==", codes[0])])
    assert data.array.compute().tolist() == [[0.5]]


@pytest.mark.parametrize("form", ["t.parquet", "t.feather", "pandas", "Arrow", "Polars"])
def test_ordered_categories_are_not_compared_by_the_alphabet(form, tmp_path):
    order = ["low", "mid", "high"]
    table = pd.DataFrame({"x": [0.5, 1.5, 2.5], "size": pd.Categorical(order, order, ordered=True)})
    table.to_parquet(tmp_path / "t.parquet")
    table.to_feather(tmp_path / "t.feather")
    enums = polars.from_pandas(table).with_columns(polars.col("size").cast(polars.Enum(order)))
    source = {"pandas": table, "Arrow": pa.table(table), "Polars": enums}.get(form, tmp_path / form)
    with pytest.raises(ValueError, match="ordered categories of column 'size'"):
        daskseed.read(source, filters=[("size", ">=", "mid")])
    assert daskseed.read(source, filters=[("size", "in", order[1:])]).array.compute().tolist() == [[1.5], [2.5]]


@pytest.mark.parametrize("kind", TABLES)
def test_the_labels_of_a_filtered_table_lead_back_to_its_rows(kind, tmp_path):
    source = TABLES[kind](tmp_path / "t")
    data = daskseed.read(source, columns=NAMES, filters=[("lang", "==", "de")])
    model = daskseed.KMeans.from_centers(X[:3])
    if not isinstance(source, Path):
        with pytest.raises(ValueError, match="which rows of the table met filters"):
            model.write_labels(data, tmp_path / "out.parquet")
        return
    model.write_labels(data, tmp_path / "out.parquet")
    rows = np.arange(1, 4000, 4) % (400 if kind == "partitions" else 4000)
    assert pd.read_parquet(tmp_path / "out.parquet")["row_in_file"].tolist() == rows.tolist()


def test_filtered_rows_keep_their_places_or_need_an_id(tmp_path):
    options = {"columns": NAMES, "filters": [("lang", "==", "de")]}
    model = daskseed.KMeans(2).fit(TABLE[NAMES])
    with pytest.raises(ValueError, match="nothing would tell which rows"):
        model.write_labels(daskseed.read([TABLE, TABLE], **options), tmp_path / "labels.csv")
    for name in "ab":
        with pa.ipc.new_stream(tmp_path / f"{name}.arrow", pa.table(TABLE).schema) as writer:
            writer.write_table(pa.table(TABLE), max_chunksize=999)
    model.write_labels(daskseed.read(tmp_path / "*.arrow", **options), tmp_path / "labels.csv")
    assert pd.read_csv(tmp_path / "labels.csv")["row_in_file"].tolist() == 2 * list(range(1, 4000, 4))
