"""Forms of data that the contract suite's numbers cannot take, and the messages for those that are refused."""

import anndata
import dask.dataframe as dd
import ml_dtypes
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rasterio.shutil
import xarray as xr

import daskseed
from daskseed.errors import DaskseedError, DataError
from tests.formats import NAMES, csr, cube, frame, to_anndata, to_geotiff


def rows(*arguments, **options):
    values = daskseed.read(*arguments, **options).array.compute()
    return values if isinstance(values, np.ndarray) else values.toarray()


def test_a_column_of_vectors_by_itself(X, tmp_path):
    column = pa.array(list(X))
    pq.write_table(pa.table({"v": column}), tmp_path / "v.parquet")
    for form in (column, pa.chunked_array([column]), polars.Series(column), dd.read_parquet(tmp_path)["v"]):
        np.testing.assert_array_equal(rows(form), X)


def test_sparks_dense_vectors(X, tmp_path):
    whole = pa.list_(pa.int32())
    kind = pa.struct({"type": pa.int8(), "size": pa.int32(), "indices": whole, "values": pa.list_(pa.float64())})
    vectors = pa.array([{"type": 1, "values": row} for row in X[:50]], kind)
    pq.write_table(pa.table({"features": vectors}), tmp_path / "spark.parquet")
    np.testing.assert_array_equal(rows(tmp_path / "spark.parquet", columns="features"), X[:50])


def test_bfloat16(X):
    halves = X.astype(ml_dtypes.bfloat16)
    np.testing.assert_array_equal(rows(halves), halves.astype(np.float32))


@pytest.mark.parametrize("cell", [str, lambda row: str(np.array(row))])
def test_vectors_in_the_cells_of_a_csv_file(cell, X, tmp_path):
    values = X[:50].round(3)
    pd.DataFrame({"doc": "a", "v": map(cell, values.tolist())}).to_csv(tmp_path / "v.csv", index=False)
    np.testing.assert_array_equal(rows(tmp_path / "v.csv", columns="v"), values)


def test_text_that_means_no_data_under_another_suffix(tmp_path):
    (tmp_path / "heart.data").write_text("1.5,2\n?,3\n4.5,5\n")
    assert rows(tmp_path / "heart.data", nodata="?", missing="skip").tolist() == [[1.5, 2], [4.5, 5]]


def test_jpeg_2000(tmp_path):
    bands = np.random.default_rng(0).integers(1, 9999, (2, 40, 50), np.uint16)
    to_geotiff(tmp_path / "a.tif", bands)
    rasterio.shutil.copy(tmp_path / "a.tif", tmp_path / "a.jp2", driver="JP2OpenJPEG", reversible=True, quality=100)
    np.testing.assert_array_equal(rows(tmp_path / "a.jp2"), bands.reshape(2, -1).T)


def test_lazy_anndata_and_a_frame_in_obsm(X, tmp_path):
    path = to_anndata(tmp_path / "a.zarr", X=csr(X), obsm={"scores": frame(X).rename(index=str)})
    np.testing.assert_array_equal(rows(anndata.experimental.read_lazy(path)), X)
    for form in (path, anndata.read_zarr(path)):
        np.testing.assert_array_equal(rows(form, component="obsm/scores"), X)


@pytest.mark.parametrize("columns", [[1, 4], np.isin(np.arange(6), [1, 4]), range(1, 6, 3)])
def test_columns_as_positions_or_a_mask(columns, X):
    for form in (X, csr(X), frame(X), anndata.AnnData(X.copy()), pd.DataFrame({"v": list(X)})):
        np.testing.assert_array_equal(rows(form, columns=columns), X[:, [1, 4]])


def test_a_level_of_length_one_and_named_centres_as_init(X):
    bands = cube(X).to_dataset("band")
    bands["a"] = bands["a"].expand_dims(level=[500], axis=1)
    np.testing.assert_array_equal(rows(bands, columns=NAMES), X)
    fields = daskseed.read(xr.DataArray(X.reshape(-1, 2, 3), dims=("time", "y", "x")), feature_dim=["y", "x"])
    model = daskseed.KMeans(3, random_state=0, tol=0).fit(fields)
    again = daskseed.KMeans(3, init=model.named_centers()).fit(fields)
    np.testing.assert_allclose(again.cluster_centers_, model.cluster_centers_)


def test_a_column_is_an_id_only_if_its_values_say_so_too(X):
    table = frame(X).assign(state_ID=X[:, 0] > 0, year=2000 + np.arange(4000) % 20)
    assert daskseed.read(table).shape == (4000, 8)
    with pytest.raises(DataError, match="id="):
        daskseed.read(table.assign(customer_id=np.arange(4000)))


def test_messages_are_short_and_give_the_remedy(X, tmp_path):
    (tmp_path / "a.csv").write_text('a,b\n"1,200.5",3\n"2,400.5",4\n')
    (tmp_path / "a.xyz").write_text("1 2\n3 4\n")
    (tmp_path / "a.feather").write_bytes(b"FEA1" + bytes(40))
    cases = {"reshape": X[0], "thousands": tmp_path / "a.csv", "sep=": tmp_path / "a.xyz"}
    cases |= {"version 1": tmp_path / "a.feather", "numeric": np.array([["x" * 10**6]], object)}
    for remedy, source in cases.items():
        with pytest.raises(DaskseedError, match=remedy) as raised:
            rows(source)
        assert len(str(raised.value)) < 2000


def test_scikit_learns_other_parameters(X, capsys):
    plain = daskseed.KMeans(3, random_state=0).fit(X)
    model = daskseed.KMeans(3, random_state=0, verbose=1, copy_x=False, algorithm="elkan").fit(X)
    np.testing.assert_array_equal(model.cluster_centers_, plain.cluster_centers_)
    assert "inertia" in capsys.readouterr().out
    with pytest.warns(RuntimeWarning, match="one run"):
        daskseed.KMeans(3, init=X[:3], n_init=10).fit(X)
