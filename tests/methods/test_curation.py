"""`deduplicate` and `subset`."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import daskseed
from daskseed.errors import ArgumentError, MismatchError, OutputExistsError
from daskseed.kernels.keyed import Randomness
from daskseed.methods import deduplicate
from daskseed.methods.subset import shares_from_the_top
from daskseed.outputs import duplicates
from daskseed.search.earlier import nearest_earlier
from tests import oracles


def collection(seed, n=3000, width=24):
    """Topics whose sizes fall as 1/rank, with near-copies and exact ones."""
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, 13)
    topics = rng.choice(12, n, p=shares / shares.sum())
    X = (1.5 * rng.standard_normal((12, width))[topics] + rng.standard_normal((n, width))).astype(np.float32)
    copies, originals = rng.permutation(n)[:600].reshape(2, -1)
    X[copies] = X[originals] + rng.choice([0, 0.02, 0.2], (300, 1)) * rng.standard_normal((300, width))
    topics[copies] = topics[originals]
    return X, topics


def earlier_costs(X, metric):
    return np.where(np.tri(len(X), k=-1, dtype=bool), oracles.costs(X, X, metric), np.inf)


@pytest.mark.parametrize("count", [1, 2, 128, 129, 700])
def test_the_nearest_earlier_point(count):
    X = np.random.default_rng(count).integers(0, 3, (count, 9)).astype(np.float32)
    table = earlier_costs(X, "euclidean")
    np.testing.assert_equal(nearest_earlier(X, 0), (table.argmin(axis=1), table.min(axis=1)))


@pytest.mark.parametrize(("metric", "threshold"), [("cosine", 0.97), ("euclidean", 1.5), ("manhattan", 6.0)])
def test_near_copies_are_found_and_every_line_is_true(metric, threshold, tmp_path, small_blocks, monkeypatch):
    monkeypatch.setattr(duplicates, "PART_BYTES", 50_000)
    monkeypatch.setattr(duplicates, "_LINES_PER_PART", 1000)
    X, _ = collection(0)
    model = daskseed.KMeans(30, metric=metric, effort=0.1, random_state=0).fit(X)
    report = model.deduplicate(X, tmp_path / "keep.parquet", threshold)
    lines = pd.read_parquet(tmp_path / "keep.parquet")
    table = earlier_costs(X, metric)
    measures = {"cosine": 1 - table, "euclidean": np.sqrt(table)}.get(metric, table)
    is_pair = measures >= threshold if metric == "cosine" else measures <= threshold
    found = lines.dropna()
    name = "similarity" if metric == "cosine" else "distance"
    assert lines["row"].tolist() == list(range(len(X)))
    np.testing.assert_allclose(found[name], measures[found["row"], found["duplicate_of"].astype(int)], atol=1e-6)
    assert (~lines["keep"] <= is_pair.any(axis=1)).all()
    assert (~lines["keep"]).sum() == report.loc[threshold, "dropped"] >= 0.99 * is_pair.any(axis=1).sum() > 250
    assert report.loc[threshold, "missed"] < 0.02


def test_the_estimate_of_missed_pairs_is_near_the_truth(tmp_path):
    X = np.random.default_rng(0).standard_normal((3000, 12)).astype(np.float32)
    model = daskseed.KMeans(200, effort=0.1, random_state=0).fit(X)
    report = model.deduplicate(X, tmp_path / "keep.parquet", 2.0)
    later, earlier = np.nonzero(earlier_costs(X, "euclidean") <= 4)
    cells = model.predict(X, n_nearest=2)
    missed = 1 - (cells[later][:, :, None] == cells[earlier][:, None]).any(axis=(1, 2)).mean()
    assert 0.1 < report.loc[2.0, "missed"] == pytest.approx(missed, abs=0.04)


@pytest.mark.parametrize("name", ["keep.parquet", "keep.csv"])
def test_ids_copies_and_skipped_rows_on_any_scheduler(name, tmp_path, small_blocks, on_cluster, monkeypatch):
    monkeypatch.setattr(deduplicate, "_CROWDED_ROWS", 300)
    monkeypatch.setattr(deduplicate, "_CUTS", (deduplicate._Cut(400, 0), deduplicate._Cut(100, 1)))
    X, _ = collection(1)
    X[1000::2] = 3 * X[7]
    X[[5, 9]] = np.nan
    frame = pd.DataFrame({"keep": [f"d{i}" for i in range(len(X))], "embedding": list(X)})
    frame.to_parquet(tmp_path / "x.parquet", row_group_size=300)
    data = daskseed.read(tmp_path / "x.parquet", columns="embedding", id="keep", missing="skip")
    model = daskseed.KMeans(3, metric="cosine", random_state=0).fit(data)
    load = pd.read_csv if name.endswith("csv") else pd.read_parquet
    model.deduplicate(data, tmp_path / name, threshold=1)
    lines = load(tmp_path / name)
    on_cluster(model.deduplicate, data, tmp_path / name, threshold=1, overwrite=True)
    pd.testing.assert_frame_equal(load(tmp_path / name), lines)
    assert list(lines) == ["keep", "keep_", "duplicate_of", "similarity", "skipped"]
    assert not lines["keep_"][1000::2].any()
    assert lines["keep_"][[5, 7, 9]].all()
    assert lines.index[lines["skipped"]].tolist() == [5, 9]
    assert lines["duplicate_of"][1000] == "d7"

    model.subset(data, tmp_path / "some.csv", 500, keep=tmp_path / name)
    drawn = pd.read_csv(tmp_path / "some.csv")
    on_cluster(model.subset, data, tmp_path / "some.csv", 500, keep=lines["keep_"].to_numpy(), overwrite=True)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "some.csv"), drawn)
    assert drawn["keep"].nunique() == len(drawn) == 500
    assert set(drawn["keep"]) <= set(lines["keep"][lines["keep_"] & ~lines["skipped"]])
    with pytest.raises(OutputExistsError, match="never replaced"):
        model.deduplicate(data, tmp_path / "some.csv", overwrite=True)


@pytest.mark.parametrize("seed", range(20))
def test_shares_are_even_among_siblings_but_for_those_that_are_used_up(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(0, 3, 60) * rng.integers(0, 40, 60)
    middle = rng.integers(12, size=60)
    ancestors = [np.arange(60), middle, rng.integers(3, size=12)[middle]]
    size = int(rng.integers(1, sizes.sum() + 1))
    shares = shares_from_the_top(size, sizes, ancestors, Randomness(seed))
    assert shares.sum() == size
    assert (shares <= sizes).all()
    for own, parents in zip(ancestors, [*ancestors[1:], np.zeros(60)], strict=True):
        nodes = pd.DataFrame({"share": shares, "size": sizes}).groupby([parents, own]).sum()
        for _, siblings in nodes.groupby(level=0):
            assert (siblings["share"][siblings["share"] < siblings["size"]] >= siblings["share"].max() - 1).all()


def test_the_commands_need_no_model_and_the_subset_is_even(tmp_path, command):
    X, topics = collection(2, n=8000)
    pd.DataFrame({"doc": range(len(X)), "embedding": list(X)}).to_parquet(tmp_path / "x.parquet")
    data = ("x.parquet", "--columns", "embedding", "--id", "doc")
    facts = json.loads(command("deduplicate", *data, "-o", "keep.parquet", "--threshold", 0.97, "--json"))
    assert 280 < next(own["dropped"] for own in facts["thresholds"] if own["threshold"] == 0.97) < 320
    command("subset", *data, "-o", "some.parquet", "--size", 1200, "--levels", "60,12", "--keep", "keep.parquet")
    drawn = pd.read_parquet(tmp_path / "some.parquet")
    assert list(drawn) == ["doc", "cluster", "level_1", "level_2"]
    assert np.bincount(topics[drawn["doc"]]).max() < 120 < np.bincount(topics).max() * 1200 / len(X) / 3
    np.save(tmp_path / "same.npy", np.ones((100, 3)))
    command("deduplicate", "same.npy", "-o", "same.csv")
    assert pd.read_csv(tmp_path / "same.csv")["keep"].tolist() == [True] + [False] * 99
    command("subset", "same.npy", "-o", "all.csv", "--size", 100)


def test_what_cannot_work_is_refused(tmp_path):
    X, _ = collection(3)
    model = daskseed.KMeans(5, random_state=0).fit(X)
    path = tmp_path / "out.parquet"
    for call, message in [
        (lambda: model.deduplicate(X, path), "give a distance"),
        (lambda: model.deduplicate(X, tmp_path / "out.zarr", 1), "is a table"),
        (lambda: model.deduplicate(scipy.sparse.csr_array(X), path, 1), "dense rows"),
        (lambda: model.subset(X, path, 3001), "size <= 3000"),
        (lambda: model.subset(X, path, 20, keep=np.arange(3000) < 10), "size <= 10"),
        (lambda: model.subset(X, path, 20, levels=[3, 4]), "must fall"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            call()
    model.deduplicate(X[:100], tmp_path / "other.parquet", 1)
    with pytest.raises(MismatchError, match="100 lines"):
        model.subset(X, path, 20, keep=tmp_path / "other.parquet")
    assert [file.name for file in tmp_path.iterdir()] == ["other.parquet"]


@pytest.mark.parametrize(("option", "cause"), [("--keep=typo.parquet", "typo"), ("--levels=10,50", "must fall")])
def test_a_subset_checks_its_options_before_it_reads_the_data(tmp_path, command, option, cause):
    np.save(tmp_path / "x.npy", np.full((1000, 2), np.nan))
    assert cause in command("subset", "x.npy", "--size", 10, option, "-o", "s.parquet", ok=False)
