import pickle
import traceback

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import daskseed

HEAD, TAIL = "dummyHEAD1", "dummyTAIL2"


class Indiscreet(MemoryFileSystem):
    """Repeats what it was given in its errors, in pieces and in lower case."""

    protocol = "indiscreet"

    def info(self, path, **_):
        raise PermissionError(" ".join(f"{path} {self.storage_options}".lower().replace("%2f", "/").split("/")))


fsspec.register_implementation("indiscreet", Indiscreet, clobber=True)


@pytest.mark.parametrize(
    ("url", "options"),
    [
        (f"s3://id:{HEAD}/{TAIL}@bucket/x.npy", None),
        (f"indiscreet://id:{HEAD}/{TAIL}@host/x.npy", None),
        (f"indiscreet://id:{HEAD}%2F{TAIL}@host/x.npy", None),
        (f"indiscreet://id:{HEAD}@{TAIL}@host/x.npy", None),
        (f"indiscreet://{HEAD}@host/x.npy?signature={TAIL}", None),
        ("indiscreet://host/x.npy", {"client": {"secret": f"{HEAD}/{TAIL}"}}),
    ],
)
def test_no_error_shows_a_part_of_a_key(url, options):
    calls = [
        lambda: daskseed.read(url, storage_options=options),
        lambda: daskseed.KMeans.load(url),
        lambda: daskseed.seed([[0], [1]], 1, sample_weight=url),
    ]
    for call in calls:
        with pytest.raises(daskseed.errors.DaskseedError) as caught:
            call()
        assert "dummy" not in "".join(traceback.format_exception(caught.value)).lower()


def test_a_usage_error_shows_no_key(command):
    assert "dummy" not in command("info", "x.zarr", f"https://me:{HEAD}@host/y?token={TAIL}", ok=False)


def test_a_pickled_model_holds_no_key(X):
    with fsspec.open("memory://secrets/x.npy", "wb") as file:
        np.save(file, X)
    model = daskseed.KMeans(3).fit(daskseed.read("memory://secrets/x.npy", storage_options={"secret": HEAD}))
    assert HEAD.encode() not in pickle.dumps(model)
    assert len(model.labels_.compute()) == len(X)
