"""The manual's samples run, its links lead somewhere, and its reference is complete."""

import inspect
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import daskseed
from daskseed.cli.main import commands
from tests.formats import csr, cube, frame, to_anndata
from tests.stores import blobs, write_zarr

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8") for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
}
SAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def write_inputs(X):
    write_zarr("points.zarr", blobs(groups=20))
    frame(X).assign(customer=[f"c{i}" for i in range(len(X))]).to_csv("customers.csv", index=False)
    cube(X).to_netcdf("scene.nc", engine="h5netcdf")
    to_anndata(Path("cells.zarr"), X=csr(np.abs(X)), obsm={"X_pca": X})
    Path("vectors").mkdir()
    pd.DataFrame({"doc": np.arange(len(X)), "embedding": list(X)}).to_parquet("vectors/part.0.parquet")


@pytest.mark.parametrize("page", sorted(name for name, text in PAGES.items() if SAMPLE.search(text)))
def test_the_samples_run(page, X, tmp_path, monkeypatch, command, cluster_client):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    write_inputs(X)
    names = {}
    for language, code in SAMPLE.findall(PAGES[page].replace("tcp://scheduler:8786", cluster_client.scheduler.address)):
        if language == "python":
            exec(compile(code, page, "exec"), names)
        else:
            for program, *arguments in map(shlex.split, code.splitlines()):
                assert program == "daskseed"
                command(*arguments)


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in target.read_text("utf-8").lower()


def test_the_reference_names_every_function_parameter_and_option():
    names = set(daskseed.__all__)
    for name in set(daskseed.__all__) - {"Dataset", "Elbow", "Proposal"}:
        names |= set(inspect.signature(getattr(daskseed, name)).parameters)
    for command in commands.commands.values():
        names |= {flag for option in command.params for flag in option.opts if flag.startswith("-")}
    assert not names - set(re.findall(r"[\w-]+", PAGES["docs/reference.md"]))
