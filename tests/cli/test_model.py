import re

import numpy as np
import zarr

import daskseed
from tests import oracles
from tests.stores import write_zarr


def test_fit_then_predict_on_a_cluster(command, store, X, tmp_path, cluster_client):
    printed = command("fit", store, "-k", 8, "-o", "model", "--seed", 0, "--checkpoint", "state")
    model = daskseed.KMeans.load(tmp_path / "model")
    np.testing.assert_allclose(model.cluster_centers_, daskseed.KMeans(8, random_state=0).fit(store).cluster_centers_)
    assert re.search(rf"reads +{model.n_reads_}\n", printed)
    command("predict", store, "model", "-o", "labels.zarr", "--scheduler", cluster_client.scheduler.address)
    np.testing.assert_array_equal(
        zarr.open_array(tmp_path / "labels.zarr")[:], oracles.costs(X, model.cluster_centers_).argmin(1)
    )
    assert "--overwrite" in command("predict", store, "model", "-o", "labels.zarr", ok=False)
    other = write_zarr(tmp_path / "other.zarr", X[:, :5])
    assert "5 features" in command("predict", other, "model", "-o", "labels.zarr", "--overwrite", ok=False)
    assert zarr.open_array(tmp_path / "labels.zarr").shape == (4000,)


def test_a_folder_of_other_files_is_never_replaced(command, store, tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "draft.txt").write_text("mine")
    assert "never replaced" in command("fit", store, "-k", 2, "-o", "thesis", "--overwrite", ok=False)
    assert (tmp_path / "thesis" / "draft.txt").read_text() == "mine"


def test_elbow(command, store, tmp_path):
    printed = command("elbow", store, "--k", "2:12", "--plot", "elbow.png", "--seed", 0)
    assert re.findall(r"^ +(\d+) +[\d.e+]+ +0\.\d+$", printed, re.MULTILINE) == [str(k) for k in range(2, 13)]
    assert re.search("suggested k +8", printed)
    assert (tmp_path / "elbow.png").read_bytes().startswith(b"\x89PNG")
    assert "2:50" in command("elbow", store, "--k", "9:2", ok=False)
