"""A driver that is killed, a disk that is full, and a hostile install."""

import json
import os
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import daskseed
from daskseed.api.conversion import convert
from daskseed.files.kinds import DATA
from daskseed.files.output import Output
from tests import oracles
from tests.formats import frame
from tests.stores import blobs, write_zarr

# Each command's output, and its arguments.
WRITES = {
    "fit": ("model", "fit ../x.zarr -k 8 -o model --seed 0 --checkpoint state --overwrite"),
    "predict": ("labels.zarr", "predict ../x.zarr ../model -o labels.zarr --overwrite"),
    "predict to Parquet": ("labels.parquet", "predict ../x.zarr ../model -o labels.parquet --overwrite"),
    "convert": ("copy.zarr", "convert ../x.zarr copy.zarr --overwrite"),
    "cache": ("cache.zarr", "seed ../x.zarr -k 8 -o c.npy --method afkmc2_c --cache cache.zarr --seed 0 --overwrite"),
}


@pytest.fixture
def work(tmp_path, X):
    """An empty folder, beside the inputs and a folder of earlier outputs."""
    write_zarr(tmp_path / "x.zarr", X, chunks=(1000, 6))
    daskseed.KMeans(8, random_state=0).fit(X).save(tmp_path / "model")
    (before := tmp_path / "before").mkdir()
    old = daskseed.KMeans(3, random_state=0).fit(frame(X))
    old.save(before / "model")
    old.write_labels(X, before / "labels.zarr")
    old.write_labels(X, before / "labels.parquet")
    convert(X[:100], before / "copy.zarr", overwrite=False, progress=False)
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux swaps two folders in one step")
@pytest.mark.parametrize("name", WRITES)
def test_a_driver_killed_at_any_point_leaves_the_old_output_or_the_new(name, work):
    output, arguments = WRITES[name]
    script = Path(__file__).with_name("kill_points.py")
    done = subprocess.run([sys.executable, script, output, *arguments.split()], cwd=work, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    report = json.loads(done.stdout)
    assert report["before"] != report["after"]
    assert set(report["killed"]) == {report["before"], report["after"]}
    assert set(report["rerun"]) == {report["after"]}
    assert not report["litter"]


def test_an_output_that_had_stepped_aside_comes_back(tmp_path):
    code = """
import os, pathlib, sys
from daskseed.files import kinds, on_disk, output
on_disk._exchange = lambda *_: False
pathlib.Path.replace = lambda *_: os._exit(9)
store = output.Output(sys.argv[1], kinds.DATA, overwrite=True)
with store.drafting() as draft:
    draft.path.mkdir()
    store.commit(draft)
"""
    convert(np.ones((2, 2)), path := tmp_path / "x.zarr", overwrite=False, progress=False)
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 9
    assert not path.exists()
    with pytest.raises(FileExistsError):
        Output(path, DATA, overwrite=False)
    assert daskseed.inertia(path, [[0, 0]]) == 4


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("name", WRITES)
def test_a_full_disk_changes_nothing(name, work, command):
    shutil.copytree(work.parent / "before", work, dirs_exist_ok=True)
    before, arguments = contents(work), WRITES[name][1].split()

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (900, 900))

    assert "left as it was" in command(*arguments, cwd=work, preexec_fn=no_room, ok=False)
    assert contents(work) == before
    command(*arguments, cwd=work)
    assert contents(work) != before


def test_two_fits_at_once_are_right_and_leave_blas_as_it_was():
    sets = [blobs(1500, 512, groups=256, seed=seed).astype(np.float32) for seed in (0, 1)]  # large enough for BLAS
    daskseed.KMeans()  # importing scikit-learn loads more libraries
    threads = [info["num_threads"] for info in threadpool_info()]
    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(lambda X: daskseed.KMeans(256, init=X[:256], tol=0).fit(X), sets))
    assert [info["num_threads"] for info in threadpool_info()] == threads
    for X, model in zip(sets, models, strict=True):
        np.testing.assert_array_equal(model.labels_, oracles.costs(X, model.cluster_centers_).argmin(1))
        np.testing.assert_array_equal(
            model.cluster_centers_, daskseed.KMeans(256, init=X[:256], tol=0).fit(X).cluster_centers_
        )


def cost_in_new_process(folder, **environment):
    code = "import daskseed; print(daskseed.__file__, daskseed.inertia([[0, 0], [3, 4]], [[0, 0]]))"
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True)
    assert not done.stderr
    return done.stdout.split()


def test_a_read_only_install_with_no_home(tmp_path):
    package = shutil.copytree(
        Path(daskseed.__file__).parent, tmp_path / "daskseed", ignore=shutil.ignore_patterns("__pycache__")
    )
    # Permissions do not stop root, but no one can make a folder where a file is.
    for module in list(package.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    assert cost_in_new_process(tmp_path, HOME=os.devnull) == [str(package / "__init__.py"), "25.0"]


def test_a_torn_kernel_cache(tmp_path):
    cost_in_new_process(tmp_path, NUMBA_CACHE_DIR=str(tmp_path))
    files = list(tmp_path.rglob("*.nbc"))
    assert files
    for file in files:
        file.write_bytes(file.read_bytes()[:100])
    assert cost_in_new_process(tmp_path, NUMBA_CACHE_DIR=str(tmp_path))[1] == "25.0"


def test_the_kernel_cache_is_keyed_on_all_the_source_and_the_vector_width(tmp_path):
    package = shutil.copytree(
        Path(daskseed.__file__).parent, tmp_path / "daskseed", ignore=shutil.ignore_patterns("__pycache__")
    )
    assert cost_in_new_process(tmp_path, DASKSEED_VECTOR_BYTES="32")[1] == "25.0"
    compiled = len(list(package.rglob("*.nbi")))
    cost_in_new_process(tmp_path, DASKSEED_VECTOR_BYTES="16")
    assert len(list(package.rglob("*.nbi"))) == 2 * compiled
    tiles = package / "kernels/tiles.py"
    tiles.write_text(tiles.read_text().replace("builder.fmul(gap, gap)", 'code.call("fabs", gap)'))
    assert cost_in_new_process(tmp_path, DASKSEED_VECTOR_BYTES="32")[1] == "7.0"


FORKING = """
import multiprocessing, daskseed
def fit():
    daskseed.KMeans(2).fit("x.npy")
fit(), fit()
child = multiprocessing.get_context("fork").Process(target=fit, daemon=True)
child.start()
child.join(60)
assert child.exitcode == 0
"""


def test_a_forked_child_can_fit(tmp_path):
    np.save(tmp_path / "x.npy", blobs())
    subprocess.run([sys.executable, "-c", FORKING], cwd=tmp_path, check=True)
