"""`overwrite` replaces only our own output of the same kind, and never an input."""

import os
import pickle
import threading

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr

import daskseed
from daskseed.errors import DaskseedError, OutputExistsError
from daskseed.files.kinds import LABELS
from daskseed.files.output import Output
from tests import oracles
from tests.formats import BAND, cube, frame, to_zarr
from tests.stores import write_zarr


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def model(X):
    return daskseed.KMeans(3, init=X[:3]).fit(X)


NAMINGS = {
    "path": lambda path: path,
    "file URL": lambda path: f"file://{path}",
    "local URL": lambda path: f"local://{path}",
    "Zarr array": lambda path: zarr.open_array(path),
    "Dask array": lambda path: da.from_zarr(path) + 0,
    "xarray": lambda path: daskseed.read(xr.DataArray(da.from_zarr(path)), feature_dim=1),
}


@pytest.mark.parametrize("naming", NAMINGS)
def test_labels_never_replace_their_input(model, store, naming):
    before = contents(store)
    with pytest.raises(DaskseedError, match=r"the input|never replaced"):
        model.write_labels(NAMINGS[naming](store), store, overwrite=True)
    assert contents(store) == before


def forms(X):
    return {"a.zarr": X, "t.parquet": frame(X), "m.zarr": daskseed.read(cube(X).assign_coords(crs=0), **BAND)}


@pytest.mark.parametrize("name", ["a.zarr", "t.parquet", "m.zarr"])
@pytest.mark.parametrize("intruder", ["notes.txt", "c/notes.txt", "part-00000000000000000007.parquet", "x/1.npy"])
def test_our_labels_are_replaced_until_they_hold_something_else(model, X, tmp_path, name, intruder):
    for _ in range(2):
        model.write_labels(forms(X)[name], tmp_path / name, overwrite=True)
    (tmp_path / name / intruder).parent.mkdir(exist_ok=True)
    frame(X).to_parquet(tmp_path / name / intruder)
    before = contents(tmp_path)
    with pytest.raises(OutputExistsError, match=f"holds {intruder}"):
        model.write_labels(forms(X)[name], tmp_path / name, overwrite=True)
    assert contents(tmp_path) == before


def test_a_variable_added_to_a_map_is_kept(model, X, tmp_path):
    model.write_labels(forms(X)["m.zarr"], tmp_path / "m.zarr")
    to_zarr(xr.Dataset({"mine": ("x", np.ones(40))}), tmp_path / "m.zarr", mode="a")
    with pytest.raises(OutputExistsError, match="holds mine/"):
        model.write_labels(forms(X)["m.zarr"], tmp_path / "m.zarr", overwrite=True)


def test_an_output_of_another_kind_is_kept(model, X, tmp_path, command):
    zarr.create_group(tmp_path / "group.zarr").create_array("raw", data=X)
    model.write_labels(X, tmp_path / "labels.zarr")
    model.save(tmp_path / "model")
    np.savez(tmp_path / "mine.npz", X=X)
    daskseed.KMeans(2, checkpoint=tmp_path / "state").fit(X)
    before = contents(tmp_path)
    for name in ("group.zarr", "labels.zarr", "mine.npz", "state"):
        with pytest.raises(OutputExistsError, match="is not a daskseed model"):
            model.save(tmp_path / name, overwrite=True)
    for name in ("group.zarr", "model"):
        with pytest.raises(OutputExistsError, match="is not a set of labels"):
            model.write_labels(X, tmp_path / name, overwrite=True)
    assert "never replaced" in command("convert", "mine.npz", "labels.zarr", "--overwrite", ok=False)
    assert contents(tmp_path) == before


def test_centres_replace_no_input_by_any_name(X, tmp_path, command):
    (tmp_path / "parts").mkdir()
    np.save(tmp_path / "elsewhere.npy", X)
    np.save(tmp_path / "w.npy", np.ones(len(X)))
    (tmp_path / "parts/0.npy").symlink_to(tmp_path / "elsewhere.npy")
    os.link(tmp_path / "w.npy", tmp_path / "twin.npy")
    before = contents(tmp_path)
    for output in ("elsewhere.npy", "w.npy", "twin.npy"):
        options = ("-k", 2, "--sample-weight", f"file://{tmp_path}/w.npy", "-o", output, "--overwrite")
        assert "the input" in command("seed", "parts", *options, ok=False)
    assert contents(tmp_path) == before


def test_a_write_that_outlives_the_driver_leaves_no_draft(tmp_path):
    began, abandoned = threading.Event(), threading.Event()

    def task(draft):
        with draft.folder.writing():
            began.set()
            abandoned.wait()
            write_zarr(draft.path, np.ones((2, 2)))

    with Output(tmp_path / "labels.zarr", LABELS, overwrite=False).drafting() as draft:
        (thread := threading.Thread(target=task, args=[draft])).start()
        began.wait()
    abandoned.set()
    thread.join()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("wrap", [lambda store: store, zarr.storage.WrapperStore])
def test_an_open_zip_store_is_not_reopened_for_writing(X, tmp_path, on_cluster, wrap):
    store = zarr.storage.ZipStore(tmp_path / "x.zip", mode="w")
    zarr.create_array(store, data=X, chunks=(500, 6))
    array = zarr.open_array(wrap(store))
    assert daskseed.inertia(array, X[:2]) == pytest.approx(oracles.inertia(X, X[:2]))
    with pytest.raises(OSError, match="still being written"):
        on_cluster(daskseed.inertia, array, X[:2])
    store.close()
    array = zarr.open_array(zarr.storage.ZipStore(tmp_path / "x.zip", mode="r"), mode="r")
    assert on_cluster(daskseed.inertia, array, X[:2]) == pytest.approx(oracles.inertia(X, X[:2]))


@pytest.mark.parametrize("form", ["Dask", "CSV", "Zarr in memory", "xarray on Dask"])
def test_a_pickled_model_holds_no_rows(X, tmp_path, form):
    frame(X).to_csv(tmp_path / "t.csv")
    data = {
        "Dask": da.from_array(X, 500),
        "CSV": tmp_path / "t.csv",
        "Zarr in memory": zarr.create_array({}, data=X),
        "xarray on Dask": daskseed.read(cube(X).chunk(), **BAND),
    }[form]
    model = daskseed.KMeans(3, init=da.from_array(X)[:3]).fit(data)
    pickled = pickle.dumps(model)
    assert len(pickled) < X.nbytes / 50
    np.testing.assert_array_equal(pickle.loads(pickled).predict(X), np.ravel(model.labels_))


def test_what_a_user_has_made_of_our_labels_is_kept(model, X, tmp_path):
    data = daskseed.read(
        cube(X).assign_coords({"land use": 1, "cluster": 2, "bin": ("x", pd.cut(range(40), 4))}), **BAND
    )
    for _ in range(2):
        model.write_labels(data, tmp_path / "m.zarr", overwrite=True)
    to_zarr(xr.open_zarr(tmp_path / "m.zarr").assign_coords(survey=3), tmp_path / "mine.zarr")
    model.write_labels(frame(X), tmp_path / "t.parquet")
    (part,) = (tmp_path / "t.parquet").iterdir()
    pq.write_table(pq.read_table(part).append_column("note", [X[:, 0]]), part)
    for name, source in {"mine.zarr": data, "t.parquet": frame(X)}.items():
        with pytest.raises(OutputExistsError):
            model.write_labels(source, tmp_path / name, overwrite=True)
