"""Turn a multispectral scene into a map of land cover."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
from sklearn.metrics import adjusted_rand_score

import daskseed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--side", type=int, default=2000, help="the scene's width and height, in pixels")
side = parser.parse_args().side

# A made-up scene: fields of five kinds in four bands, with a corner under cloud.
rng = np.random.default_rng(0)
cover = rng.integers(5, size=(10, 10))[np.ix_(*[np.arange(side) * 10 // side] * 2)]
values = rng.random((4, 5))[:, cover] + 0.02 * rng.standard_normal((4, side, side))
values[:, :20, :20] = np.nan
coordinates = {"band": ["blue", "green", "red", "nir"], "y": -30.0 * np.arange(side), "x": 30.0 * np.arange(side)}
scene = xr.DataArray(values, coordinates, name="reflectance")

with tempfile.TemporaryDirectory() as folder:
    packing = {"dtype": "int16", "scale_factor": 1e-4, "_FillValue": -9999}
    scene.to_netcdf(Path(folder, "scene.nc"), engine="h5netcdf", encoding={"reflectance": packing})

    pixels = daskseed.read(Path(folder, "scene.nc"), feature_dim="band")
    model = daskseed.KMeans(5, random_state=0).fit(pixels)
    model.write_labels(pixels, Path(folder, "cover.zarr"))
    found = xr.open_zarr(Path(folder, "cover.zarr"))["cluster"].values

print(f"pixels without data: {model.n_skipped_}")
print(f"agreement with the true cover: {adjusted_rand_score(cover[found >= 0], found[found >= 0]):.2f}")
