"""The manual's samples run, its links lead somewhere, and its reference is complete."""

import inspect
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr

import daskseed
from daskseed.cli.main import commands
from daskseed.kernels.metrics import METRICS
from tests import oracles
from tests.formats import csr, cube, frame, to_anndata, to_geotiff
from tests.stores import blobs, write_zarr

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8") for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
}
SAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COPIES = list(range(3000, 3040))


def write_inputs(X):
    write_zarr("points.zarr", blobs(groups=20))
    for folder in ("days", "scene", "tiles", "vectors", "z500"):
        Path(folder).mkdir()
    customers = frame(X).assign(customer=[f"c{i}" for i in range(len(X))])
    customers.to_csv("customers.csv", index=False)
    for i, day in enumerate(["monday", "tuesday", "wednesday"]):
        customers[i::3].to_csv(f"days/{day}.csv", index=False)
    for i, band in enumerate(X.T.reshape(6, 1, 50, 80)):
        to_geotiff(Path(f"scene/B0{i + 2}.tif"), band)
    for left, tile in zip((0, 400), X.T.reshape(2, 6, 50, 40), strict=True):
        to_geotiff(Path(f"tiles/{left}.tif"), tile, transform=rasterio.Affine(10, 0, left, 0, -10, 0))
    orders = {"spend": np.exp(X[:, 0] / 9), "visits": np.abs(X[:, 1]).round(), "region": np.arange(len(X)) % 4}
    customers[["customer"]].assign(**orders).to_csv("orders.csv", index=False)
    for year in (2025, 2026):
        season = cube(X).assign_coords(time=pd.date_range(f"{year}-04-01", periods=4, freq="MS"))
        season.where(season < 25).to_netcdf(f"season-{year}.nc")
        grid = {"time": pd.date_range(f"{year}-01-01", periods=200), "lat": np.linspace(30, 80, 6), "lon": range(10)}
        xr.DataArray(X[year % 2 :: 2].reshape(200, 6, 10), grid, name="z").to_netcdf(f"z500/{year}.nc")
    genes = pd.DataFrame(index=["CD3E", "ACTB", "MS4A1", "LYZ", "NKG7", "CD8A"])
    to_anndata(Path("cells.zarr"), X=csr(np.maximum(X, 0).round()), obsm={"X_pca": X}, var=genes)
    vectors = blobs(groups=30, d=64, spread=2).astype(np.float32)
    vectors[COPIES] = 2 * vectors[: len(COPIES)]
    for i, rows in enumerate(np.array_split(np.arange(len(X)), 3)):
        pd.DataFrame({"doc": rows, "embedding": list(vectors[rows])}).to_parquet(f"vectors/part.{i}.parquet")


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
    if page.endswith("deduplicate.md"):
        assert sorted(doc % COPIES[0] for doc in names["drop"]) == list(range(len(COPIES)))
    if page.endswith("weather-regimes.md"):
        assert pd.read_csv("regimes.csv", parse_dates=["time"])["time"].dt.year.value_counts().tolist() == [200, 200]


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in target.read_text("utf-8").lower()


def test_the_reference_names_every_function_parameter_and_option():
    names = set(daskseed.__all__)
    for name in set(daskseed.__all__) - {"Dataset", "Elbow", "Proposal", "Sample"}:
        names |= set(inspect.signature(getattr(daskseed, name)).parameters)
    for command in commands.commands.values():
        names |= {flag for option in command.params for flag in option.opts if flag.startswith("-")}
    assert not names - set(re.findall(r"[\w-]+", PAGES["docs/reference.md"]))


def test_every_metric_is_offered_described_and_has_an_oracle():
    for command in commands.commands.values():
        for option in command.params:
            assert option.name != "metric" or list(option.type.choices) == list(METRICS)
    quoted = [f'"{name}"' for name in METRICS]
    for function in (daskseed.seed, daskseed.inertia, daskseed.KMeans):
        assert ", ".join(quoted) in function.__doc__
    for page in ("docs/reference.md", "docs/methods.md"):
        assert all(name in PAGES[page] for name in quoted)
    assert list(oracles.METRICS) == list(METRICS)
