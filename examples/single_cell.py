"""Cluster the sparse counts of an AnnData store, which stay sparse and on disk. Writing the store needs anndata."""

import argparse
import tempfile
from pathlib import Path

import anndata
import numpy as np
import scipy.sparse
from sklearn.metrics import adjusted_rand_score

import daskseed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--cells", type=int, default=100_000)
cells = parser.parse_args().cells

# Made-up counts: half of a cell's 200 molecules come from the 50 marker genes of its type.
rng = np.random.default_rng(0)
types = rng.integers(8, size=cells)
genes = np.hstack([50 * types[:, None] + rng.integers(50, size=(cells, 100)), rng.integers(20_000, size=(cells, 100))])
counts = scipy.sparse.csr_array((np.ones(genes.size, np.float32), (np.arange(cells).repeat(200), genes.ravel())))

with tempfile.TemporaryDirectory() as folder:
    store = Path(folder, "cells.zarr")
    anndata.AnnData(counts.log1p()).write_zarr(store)

    # For a stored embedding, use daskseed.read(store, component="obsm/X_pca").
    model = daskseed.KMeans(8, metric="cosine", random_state=0).fit(store)
    labels = model.labels_.compute()

print(f"cells in each cluster: {model.cluster_sizes_.tolist()}")
print(f"agreement with the true types: {adjusted_rand_score(types, labels):.2f}")
