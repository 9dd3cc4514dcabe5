import csv

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskseed
from tests import oracles
from tests.formats import NAMES, frame

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.fixture(params=["pandas", "Dask", "Parquet", "CSV"])
def stored(request, tmp_path):
    def store(table, name="table"):
        if request.param == "Parquet":
            table.to_parquet(tmp_path / f"{name}.parquet", row_group_size=700)
        elif request.param == "CSV":
            table.to_csv(tmp_path / f"{name}.csv")
        else:
            return table if request.param == "pandas" else dd.from_pandas(table, 5, sort=False)
        return tmp_path / f"{name}.{request.param.lower()}"

    return store


def test_an_index_is_never_a_feature(X, stored):
    data = daskseed.read(stored(frame(X).sample(frac=1, random_state=0)))
    assert data.columns == tuple(NAMES)


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("town", ["Ely", "Rye"] * 2000, "holds text"),
        ("customer_id", np.arange(4000) * 7919 % 4001, "looks like an id"),
        ("n", np.arange(4000), "looks like an id"),
    ],
)
def test_text_and_ids_are_neither_dropped_nor_clustered(X, stored, name, values, cause):
    table = stored(frame(X).assign(**{name: values}))
    with pytest.raises(ValueError, match=f"column '{name}' {cause}.*columns=.*id="):
        daskseed.read(table)
    np.testing.assert_array_equal(daskseed.read(table, id=name).array, X)
    np.testing.assert_array_equal(daskseed.read(table, columns=["F", "a"]).array, X[:, [5, 0]])


def test_labels_are_written_beside_their_ids(X, stored, tmp_path, on_cluster):
    ids = ["007", "NA", "=1+1", 'a "b", c\nd', "1e3", *(f"{i:05}" for i in range(5, 4000))]
    table = frame(X).assign(key=ids)
    table.loc[3, "b"] = np.nan
    data = daskseed.read(stored(table), id="key", missing="skip")
    model = daskseed.KMeans(8, random_state=0).fit(data)
    on_cluster(model.write_labels, data, tmp_path / "labels.parquet")
    labels = oracles.costs(X, model.cluster_centers_).argmin(1)
    labels[3] = -1
    for found in (pd.read_parquet(tmp_path / "labels.parquet"), dd.read_parquet(tmp_path / "labels.parquet").compute()):
        assert found.to_dict("list") == {"key": ids, "cluster": labels.tolist()}


def test_a_model_refuses_other_columns_and_remembers_its_scaling(X, stored, tmp_path):
    X = X * [1, 1e4, 1, 1e-3, 1, 1]
    daskseed.KMeans(8, random_state=0).fit(daskseed.read(stored(frame(X)), standardize=True)).save(tmp_path / "model")
    model, scale = daskseed.KMeans.load(tmp_path / "model"), X.std(0)
    np.testing.assert_array_equal(
        model.predict(stored(frame(X[:500]), "new")),
        oracles.costs(X[:500] / scale, model.cluster_centers_ / scale).argmin(1),
    )
    shuffled = stored(frame(X)[NAMES[::-1]].assign(note="x", n=range(4000)), "reversed")
    for data in (shuffled, daskseed.read(shuffled, columns=["n", *NAMES[::-1]])):
        np.testing.assert_array_equal(model.predict(data), model.predict(X))
    with pytest.raises(ValueError, match="lacks 'a' and adds 'z'"):
        model.predict(stored(frame(X).rename(columns={"a": "z"}), "renamed"))


def test_column_names_stay_text(X, tmp_path, command):
    names = ['a"); DROP TABLE t; --', "=SUM(A1:A9)", "$x^$", "b.c", "it's, this", "*"]
    pd.DataFrame(X, columns=names).to_csv(tmp_path / "odd [1].csv", index=False)
    pd.DataFrame(X, columns=names).to_parquet(tmp_path / "odd.parquet")
    for path in ("odd [1].csv", "odd.parquet"):
        np.testing.assert_array_equal(daskseed.read(tmp_path / path, columns=names).array, X)
    command("seed", "odd [1].csv", "-k", 3, "--columns", '=SUM(A1:A9),"it\'s, this"', "-o", "centres.csv")
    with open(tmp_path / "centres.csv") as file:
        assert next(csv.reader(file)) == ["'=SUM(A1:A9)", "it's, this"]


def test_nullable_and_boolean_columns(stored):
    table = pd.DataFrame({"a": pd.array([1, None, 3], "Int64"), "b": [True, False, False], "c": [0.5, 1, 2]})
    assert daskseed.read(stored(table), missing="skip").array.compute().tolist() == [[1, 1, 0.5], [3, 0, 2]]


@pytest.mark.parametrize("in_parquet", [False, True])
def test_a_null_list_is_missing_and_a_ragged_one_is_an_error(tmp_path, in_parquet):
    def read(lists, **options):
        pq.write_table(pa.table({"v": lists}), tmp_path / "v.parquet", row_group_size=2)
        return daskseed.read(tmp_path / "v.parquet" if in_parquet else pd.DataFrame({"v": lists}), **options)

    lists = [None, None, [1.0, 2.0], [3.0, None], [5.0, 6.0]]
    assert read(lists, missing="skip").array.compute().tolist() == [[1, 2], [5, 6]]
    with pytest.raises(ValueError, match=r"row [013], column 'v\[.\]' holds NaN"):
        daskseed.inertia(read(lists), [[0, 0]])
    # The lengths add up to whole rows, so flattening would not notice.
    with pytest.raises(ValueError, match="'v' is ragged: row 2 has 1 values"):
        daskseed.inertia(read([[1.0, 2.0], [1.0, 2.0], [3.0], [4.0, 5.0, 6.0]], missing="skip"), [[0, 0]])


def test_the_files_of_a_folder_must_agree(tmp_path):
    pd.DataFrame({"a": [1, 2], "b": [3, 4]}).to_parquet(tmp_path / "0.parquet")
    pd.DataFrame({"b": [0.5], "a": [2.5]}).to_parquet(tmp_path / "1.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert daskseed.read(tmp_path).array.compute().tolist() == [[1, 3], [2, 4], [2.5, 0.5]]
    pd.DataFrame({"a": [1]}).to_parquet(tmp_path / "2.parquet")
    with pytest.raises(ValueError, match=r"'b' is absent from .*2\.parquet"):
        daskseed.read(tmp_path)
    (tmp_path / "2.parquet").write_bytes((tmp_path / "2.parquet").read_bytes()[:-20])
    with pytest.raises(OSError, match=r"cannot read .*2\.parquet"):
        daskseed.read(tmp_path)


def test_a_filtered_dask_frame_with_empty_partitions(X, tmp_path):
    frame(X).assign(t=np.arange(4000.0), note="x").to_parquet(tmp_path / "t.parquet", row_group_size=400)
    lazy = dd.read_parquet(tmp_path / "t.parquet", split_row_groups=True)
    data = daskseed.read(lazy[(lazy.t >= 1000) & (lazy.a > 0)], columns=NAMES)
    np.testing.assert_array_equal(data.array, X[1000:][X[1000:, 0] > 0])


def test_no_part_of_a_folder_is_left_out(tmp_path):
    for name in ("data", "elsewhere"):
        (tmp_path / name).mkdir()
    for value, name in enumerate(["data/0.parquet", "data/1_0", "data/2.snappy", "elsewhere/x.parquet"]):
        pd.DataFrame({"a": [value + 0.5]}).to_parquet(tmp_path / name)
    (tmp_path / "data/README.md").write_text("Four rows.")
    (tmp_path / "data/3").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/circle").symlink_to(tmp_path / "data")
    assert daskseed.read(tmp_path / "data").array.compute().ravel().tolist() == [0.5, 1.5, 2.5, 3.5]


def test_a_packed_csv_file_in_a_folder_is_not_left_out(X, tmp_path):
    for name in ("a.csv", "b.csv.bz2"):
        frame(X).to_csv(tmp_path / name)
    with pytest.raises(ValueError, match=r"b\.csv\.bz2 cannot be read"):
        daskseed.read(tmp_path)
    assert daskseed.read([tmp_path / "a.csv"]).shape == daskseed.read(tmp_path / "*.csv").shape == X.shape


def test_centres_in_a_frame_must_have_the_datas_order(X):
    with pytest.raises(ValueError, match="centers has the data's columns in another order"):
        daskseed.inertia(frame(X), frame(X[:3])[NAMES[::-1]])


def test_the_range_of_a_whole_frame_gives_no_ids_to_its_partitions(tmp_path):
    table = pd.DataFrame({"x": np.arange(6) + 0.5, "g": [0, 1] * 3}).rename_axis("customer")
    table.to_parquet(tmp_path / "parts", partition_cols=["g"])
    with pytest.raises(ValueError, match="no column 'customer'"):
        daskseed.read(tmp_path / "parts", id="customer")


@pytest.mark.parametrize(("compression", "is_cut"), [("lz4", False), ("uncompressed", True)])
def test_an_arrow_batch_is_cut_into_blocks_only_if_a_part_can_be_read_alone(X, tmp_path, compression, is_cut):
    frame(X).to_feather(tmp_path / "t.feather", compression=compression, chunksize=2000)
    data = daskseed.read(tmp_path / "t.feather")
    assert (data.source.plan.n_blocks > 2) == is_cut
    np.testing.assert_array_equal(data.array, X)


@pytest.mark.parametrize("columns", [[1, -1], [False, True, False, False, True]])
def test_positions_count_all_the_columns_of_a_table(X, stored, columns):
    table = pd.DataFrame({"who": np.arange(4000), "a": X[:, 0], "kind": "x", "b": X[:, 1], "c": X[:, 2]})
    np.testing.assert_allclose(daskseed.read(stored(table), id="who", columns=columns).array, table.iloc[:, columns])
