"""Whole jobs from the command line, and what a script gets from them."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr

import daskseed
from daskseed.cli.summary import FIGURES
from tests import oracles
from tests.formats import NAMES, frame, to_geotiff
from tests.processes import run_command
from tests.stores import blobs

X = blobs()


@pytest.fixture
def run(tmp_path, command):
    table = frame(X).assign(who=[f"@c{i}" for i in range(len(X))])
    for day, start in enumerate((0, 2000)):
        table[start : start + 2000].to_csv(tmp_path / f"day{day}.csv", index=False)

    def run(*arguments):
        facts = json.loads(command(*arguments, "--json"))
        assert set(FIGURES) <= set(facts)
        return facts

    return run


def test_fit_update_predict_and_describe_need_the_options_once(run, tmp_path):
    assert (
        run("fit", "day0.csv", "-k", 8, "--id", "who", "--standardize", "--seed", 1, "-o", "model")["random_state"] == 1
    )
    assert sum(run("update", "day1.csv", "model", "--overwrite")["cluster_sizes"]) == len(X)
    assert run("info", "model")["read_with"] == {"id": ["who"]}
    assert run("predict", "day0.csv", "day1.csv", "model", "-o", "out.csv", "--grouped")["rows"] == len(X)
    table = pd.read_csv(tmp_path / "out.csv")
    assert list(table) == ["who", "cluster", "distance"]
    clusters = run("describe", "day*.csv", "model", "-o", "profile.csv", "--plot", "profile.png")["clusters"]
    assert [own["size"] for own in clusters] == table.groupby("cluster").size().tolist()
    assert clusters[3]["examples"][0] == table[table["cluster"] == 3]["who"].iloc[0]
    assert pd.read_csv(tmp_path / "profile.csv")["examples"].str.startswith("'@c").all()


def test_a_sample_grows_and_feeds_the_other_commands(run, tmp_path):
    run("sample", "day0.csv", "-k", 12, "--id", "who", "--metric", "cosine", "-o", "kept")
    assert run("sample", "kept", "day1.csv", "-k", 12, "-o", "kept", "--overwrite")["rows"] == len(X)
    assert run("info", "kept")["metric"] == "cosine"
    curve = run("elbow", "kept", "-k", "1:12")
    assert (curve["best_k"], curve["reads"], curve["silhouettes"][0]) == (8, 0, None)
    run("seed", "kept", "-k", 8, "-o", "centres.csv")
    run("predict", "day0.csv", "centres.csv", "--metric", "cosine", "-o", "out.parquet")
    labels = oracles.costs(X[:2000], pd.read_csv(tmp_path / "centres.csv")[NAMES], "cosine").argmin(axis=1)
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "out.parquet")["cluster"], labels)


@pytest.mark.parametrize("centres", ["c.npy", "c.csv"])
def test_predict_takes_centres_without_names(centres, run, tmp_path):
    np.save(tmp_path / "x.npy", X)
    run("seed", "x.npy", "-k", 8, "-o", centres, "--seed", 0)
    run("predict", "day0.csv", centres, "--id", "who", "-o", "out.csv")
    labels = oracles.costs(X[:2000], daskseed.seed(X, 8, random_state=0)).argmin(axis=1)
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "out.csv")["cluster"], labels)


def test_errors_are_json_too_and_name_the_row(run, tmp_path):
    (tmp_path / "bad.csv").write_text("who,a\nann,1\nbob,\ncy,3\n")
    for arguments, status, cause in (
        (["seed", "bad.csv", "-k", "1", "--id", "who", "-o", "c.npy"], 1, "row 1 of bad.csv with who 'bob'"),
        (["seed", "--nonsense"], 2, "--nonsense"),
        (["update", "bad.csv", "model"], 2, "--overwrite"),
    ):
        found, printed, _ = run_command([*arguments, "--json"], tmp_path)
        assert found == json.loads(printed)["status"] == status
        assert cause in json.loads(printed)["error"]


def test_verbose_logs_each_step_and_the_elbow_says_when_it_has_no_bend(run, tmp_path, command):
    _, printed, logged = run_command(["fit", "day0.csv", "-k", "8", "--id", "who", "-o", "m", "-v", "--json"], tmp_path)
    assert f"cost is {json.loads(printed)['cost']:.6g}" in logged
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).standard_normal((2000, 9)))
    assert "none, since the curve has no bend" in command("elbow", "noise.npy", "-k", "2:9")


def test_after_warm_a_first_fit_compiles_nothing(tmp_path, command):
    folder = Path(json.loads(command("warm", "--json"))["cache"])
    np.save(tmp_path / "x.npy", blobs(30_000, 20).astype(np.float32))
    log = command("fit", "x.npy", "-k", 50, "-o", "model", env=os.environ | {"NUMBA_DEBUG_CACHE": "1"})
    assert f"data loaded from '{folder}" in log
    assert "data saved" not in log


def test_centres_of_bands_that_are_only_numbered(tmp_path, command):
    to_geotiff(tmp_path / "scene.tif", X.T[:3].reshape(3, 50, 80))
    command("seed", "scene.tif", "-k", 4, "-o", "centres.csv")
    command("predict", "scene.tif", "centres.csv", "-o", "map.nc")
    with rasterio.open(tmp_path / "map.nc") as file:
        assert file.nodata == -1
        assert np.unique(file.read()).tolist() == [0, 1, 2, 3]


def test_centres_keep_their_grid_points(tmp_path, command):
    days = xr.date_range("2000-01-01", periods=40, calendar="360_day")
    for name, land in (("a.nc", (1, 2)), ("b.nc", (0, 0))):
        field = xr.DataArray(X[:120].reshape(40, 3, 6).copy(), {"time": days}, ("time", "lat", "lon"), "sst")
        field[:, *land] = np.nan
        field.to_netcdf(tmp_path / name)
    grid = ("--feature-dim", "lat,lon")
    assert "c.npy.scaling" in command("seed", "a.nc", *grid, "--standardize", "-k", 3, "-o", "c.npy")
    assert np.flatnonzero(np.isnan(np.load(tmp_path / "c.npy")).all(axis=0)).tolist() == [8]
    command("describe", "a.nc", "c.npy", *grid, "--standardize", "-o", "profile.parquet")
    assert pd.read_parquet(tmp_path / "profile.parquet")["examples"][0][0].startswith("2000-0")
    command("predict", "b.nc", "c.npy", *grid, "-o", "labels.csv")
    assert set(pd.read_csv(tmp_path / "labels.csv")["cluster"]) == {-1}


def test_fit_starts_from_the_centres_of_data_with_an_empty_feature(run, tmp_path):
    np.save(tmp_path / "x.npy", np.insert(X, 2, np.nan, axis=1))
    run("seed", "x.npy", "--missing", "skip", "-k", 3, "-o", "c.npy")
    run("fit", "x.npy", "--missing", "skip", "-k", 3, "--init", "c.npy", "-o", "model")
    centers = np.delete(np.load(tmp_path / "c.npy"), 2, axis=1)
    assert daskseed.KMeans.load(tmp_path / "model").inertia_ == pytest.approx(oracles.inertia(X, centers), rel=1e-3)


def test_the_threshold_is_a_cosine_with_plain_centres_too(run, tmp_path):
    rows = np.random.default_rng(0).normal(size=(500, 16))
    np.save(tmp_path / "x.npy", rows / np.linalg.norm(rows, axis=1, keepdims=True))
    np.save(tmp_path / "c.npy", rows[:5])
    run("deduplicate", "x.npy", "--model", "c.npy", "--threshold", 0.95, "-o", "keep.csv")
    assert pd.read_csv(tmp_path / "keep.csv")["keep"].all()


def test_reading_options_are_refused_for_several_samples(command, tmp_path):
    for name, rows in (("a", X[:99]), ("b", X[99:])):
        daskseed.sample(rows, 5).save(tmp_path / f"{name}.sample")
    refusal = command("seed", "a.sample", "b.sample", "-k", 3, "--standardize", "-o", "c.csv", ok=False)
    assert "--standardize does not apply to samples" in refusal


def test_describe_writes_ids_that_are_hashes(run, tmp_path):
    ids = np.arange(len(X), dtype=np.uint64) + np.uint64(2**63)
    frame(X).assign(who=ids).to_parquet(tmp_path / "t.parquet")
    np.save(tmp_path / "c.npy", X[:3])
    run("describe", "t.parquet", "c.npy", "--id", "who", "-o", "profiles.parquet")
    assert [own[0] for own in pd.read_parquet(tmp_path / "profiles.parquet")["examples"]] == ids[:3].tolist()


def test_profiles_never_replace_a_file_that_a_pattern_matches(tmp_path, command):
    (tmp_path / "data/2024/01").mkdir(parents=True)
    frame(X).to_csv(tmp_path / "data/2024/01/a.csv", index=False)
    daskseed.KMeans(2).fit(frame(X)).save(tmp_path / "model")
    arguments = ("data/**/*.csv", "model", "-o", "data/2024/01/a.csv", "--overwrite")
    assert "would replace or change the input" in command("describe", *arguments, ok=False)


def test_a_mistake_in_a_long_list_of_values_is_reported(command):
    condition = "c in " + " , ".join(map(str, range(60))) + ","
    assert "is not a condition" in command("info", "t.csv", "--filters", condition, ok=False)


def test_a_terminal_gets_no_control_character_from_the_data(tmp_path, command):
    table = pd.DataFrame({"a\x1b]0;hi\x07": X[:, 0]})
    table.to_parquet(tmp_path / "t.parquet")
    daskseed.KMeans(2).fit(table).save(tmp_path / "model")
    assert r"mean_a\x1b]0;hi\x07" in command("describe", "t.parquet", "model")


def test_a_message_keeps_the_names_of_files_and_columns(tmp_path, command):
    frame(X).assign(sample_weight=1).to_parquet(tmp_path / "t.parquet")
    seed = ("seed", "t.parquet", "-k", 2, "-o", "c.npy")
    assert " sample_weight.npy does not" in command(*seed, "--sample-weight", "sample_weight.npy", ok=False)
    assert "'sample_weight'" in command(*seed, "--weight", "w", ok=False)


def test_a_method_is_no_path_and_a_falling_range_has_both_ends(tmp_path, run):
    (tmp_path / "kmpp").mkdir()
    assert run("fit", "day0.csv", "--id", "who", "-k", 3, "--init", "kmpp", "-o", "kmpp/model")["k"] == 3
    assert sorted(run("elbow", "day0.csv", "--id", "who", "--k", "6:2:-2")["ks"]) == [2, 4, 6]


def test_the_remedy_for_too_many_nearest_centres_is_an_option(tmp_path, command):
    np.save(tmp_path / "x.npy", X)
    daskseed.KMeans(50, memory_budget="3MB").fit(X).save(tmp_path / "model")
    predict = ("predict", "x.npy", "model", "--n-nearest", 50, "-o", "labels.zarr")
    assert "--memory-budget" in command(*predict, ok=False)
    assert "labels.zarr" in command(*predict, "--memory-budget", "1GB")
