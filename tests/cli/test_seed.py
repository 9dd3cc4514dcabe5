import re
import socket

import numpy as np
import psutil
import pytest

import daskseed
from daskseed.cli.cluster import running_on


def test_the_summary_gives_a_seed_that_repeats_the_result(command, store, tmp_path):
    printed = command("seed", store, "-k", 5, "-o", "c.npy", "--method", "afkmc2")
    assert re.search(r"rows +4,000\nreads +1\ntime +[\d.]+ s\n", printed)
    seed = int(re.search(r"random seed +(\d+)", printed)[1])
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy"), daskseed.afkmc2(store, 5, random_state=seed))


def test_local_workers_and_an_existing_cluster(command, store, tmp_path, cluster_client):
    common = ("seed", store, "-k", 5, "--method", "kmc2", "-m", 7, "--seed", 1)
    command(*common, "-o", "a.npy", "--workers", 2, "--memory-limit", "1GB")
    command(*common, "-o", "b.csv", "--scheduler", cluster_client.scheduler.address)
    expected = daskseed.kmc2(store, 5, 7, random_state=1)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), expected)
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "b.csv", delimiter=",", skiprows=1), expected)


def test_local_workers_listen_on_loopback_alone():
    with running_on(None, 1, "1GB"):
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        hosts = {
            link.laddr.ip for process in processes for link in process.net_connections() if link.status == "LISTEN"
        }
    assert hosts == {"127.0.0.1"}


def test_nothing_is_replaced_without_overwrite(command, store, tmp_path):
    (tmp_path / "c.npy").write_text("mine")
    assert "--overwrite" in command("seed", store, "-k", 5, "-o", "c.npy", ok=False)
    command("seed", store, "-k", 5000, "-o", "c.npy", "--overwrite", ok=False)
    assert (tmp_path / "c.npy").read_text() == "mine"
    command("seed", store, "-k", 5, "-o", "c.npy", "--overwrite")
    assert np.load(tmp_path / "c.npy").shape == (5, 6)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.npy", "x.zarr"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("typo.zarr -k 2 -o c.npy", "typo.zarr does not exist"),
        ("x.zarr -k 0 -o c.npy", "k >= 1"),
        ("x.zarr -k two -o c.npy", "not a valid integer"),
        ("x.zarr -k 2 -o nowhere/c.npy", "nowhere does not exist"),
        ("x.zarr -k 2 -o c.txt", ".npy or .csv"),
        ("x.zarr -k 2 -o x.zarr --overwrite", "would replace or change the input"),
        ("x.zarr -k 2 -o c.npy --method kmpp -m 5", "-m does not apply"),
        ("x.zarr -k 2 -o c.npy --memory-limit 1GB", "add --workers"),
        ("x.zarr -k 2 -o c.npy --workers 1 --memory-limit much", "not a size"),
        ("x.zarr -k 2 -o c.npy --columns a", "--columns ('a',) does not apply"),
        ("x.zarr -k 2 -o ~nobody-at-all/c.npy", "does not exist"),
        (f"x.zarr -k 2 -o {'x' * 300}.npy", "cannot write"),
        ("x.zarr -k 2 -o c.npy --method afkmc2_c --cache x.zarr/c", "not a daskseed cache"),
        ("x.zarr -k 2 -o c.npy --nodata some", "is not a number"),
        ("x.zarr -k 2 -o c.npy --filters lang", "not a condition"),
    ],
)
def test_a_mistake_is_one_line(command, store, arguments, message):
    assert message in command("seed", *arguments.split(), ok=False)


def test_an_absent_chunk_names_the_option(command, store):
    (store / "c/3/0").unlink()
    assert re.search("c/3/0.*--absent-chunks fill", command("seed", store, "-k", 2, "-o", "c.npy", ok=False))
    assert "4,000 (500 skipped)" in command("seed", store, "-k", 2, "-o", "c.npy", "--absent-chunks", "skip")


def test_an_unreachable_scheduler(command, store):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert f"cannot reach a scheduler at {address}" in command(
            "seed", store, "-k", 2, "-o", "c.npy", "--scheduler", address, ok=False
        )


def test_demo(command):
    printed = command("demo", "--rows", 30_000, "-k", 5)
    seeds, refined = map(float, re.findall(r"cost per row, \S+ +([\d.]+)", printed))
    assert 31 < refined <= seeds


def test_centres_have_the_scaling_that_they_were_last_written_with(tmp_path, command):
    rows = np.array([[0, 0], [1, 100], [4, 10]])
    np.save(tmp_path / "x.npy", rows)
    (tmp_path / "why?").mkdir()
    for options, scale in ((["--standardize"], rows.std(axis=0)), (["--overwrite"], 1)):
        command("seed", "x.npy", "-k", 1, "-o", "why?/c.npy", *options)
        cost = -daskseed.KMeans.from_centers(tmp_path / "why?/c.npy").score(rows)
        assert cost == pytest.approx((((rows - rows.mean(axis=0)) / scale) ** 2).sum())
