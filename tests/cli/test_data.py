import re
import subprocess
import sys

import numpy as np
import pytest
import zarr

import daskseed
from tests.formats import frame


def test_info_needs_no_chunk(command, store):
    for chunk in store.glob("c/*/*"):
        chunk.unlink()
    printed = command("info", store)
    assert re.search(r"rows +4,000\nfeatures +6\n", printed)
    assert re.search(r"blocks +1 of up to 4,000 rows", printed)


def test_convert_keeps_the_names_and_adds_checksums(command, X, tmp_path):
    frame(X).assign(town="Ely").to_csv(tmp_path / "t.csv", sep=";")
    assert re.search("'town' holds text.* --columns.* --id", command("convert", "t.csv", "t.zarr", ok=False))
    command("convert", "t.csv", "t.zarr", "--id", "town")
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "t.zarr"), X)
    assert daskseed.read(tmp_path / "t.zarr").columns == tuple("abcdef")
    assert "end its name in .zarr" in command("convert", "t.csv", "t.parquet", "--id", "town", ok=False)
    assert "the input" in command("convert", "t.zarr", "t.zarr", "--overwrite", ok=False)

    chunk = tmp_path / "t.zarr/c/0/0"
    data = bytearray(chunk.read_bytes())
    data[5000] ^= 1
    chunk.write_bytes(data)
    with pytest.raises(OSError, match=r"chunk c/0/0 .* is damaged"):
        daskseed.seed(tmp_path / "t.zarr", 2)


def test_an_absent_library_gives_the_install_command(X, tmp_path):
    frame(X).to_csv(tmp_path / "t.csv")
    code = "import sys; sys.modules['pyarrow'] = None; from daskseed.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "info", tmp_path / "t.csv"], capture_output=True, text=True)
    assert done.returncode == 1
    assert re.fullmatch(r"daskseed: this needs pyarrow.*pip install \".\[tables\]\".*\n", done.stderr)


def test_filters_as_people_type_them(command, X, tmp_path):
    frame(X).assign(lang=["en", "de", "fr", "a, b"] * 1000).to_parquet(tmp_path / "t.parquet")
    for text, rows in {
        "lang!='en'": 3,
        "lang not in [en, de]": 2,
        'lang == "a, b"': 1,
        "lang in ('a, b',fr)": 2,
    }.items():
        assert re.search(f"rows +{rows},000", command("info", "t.parquet", "--filters", text))
    for text in ("lang!==en", "lang!=en and a>2"):
        assert "not a condition" in command("info", "t.parquet", "--filters", text, ok=False)
    assert "dummy" not in command("info", "t.parquet", '{"secret": "dummy"}', ok=False)
