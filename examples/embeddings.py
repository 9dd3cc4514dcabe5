"""Group a Parquet folder of embeddings by direction, and get each document's cluster beside its id."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import daskseed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=200_000)
rows = parser.parse_args().rows

rng = np.random.default_rng(0)
topics, truth = rng.standard_normal((30, 96), np.float32), rng.integers(30, size=rows)

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "vectors").mkdir()
    for i, part in enumerate(np.array_split(np.arange(rows), 12)):
        vectors = topics[truth[part]] + rng.standard_normal((len(part), 96), np.float32)
        table = pd.DataFrame({"doc": [f"doc-{row:07}" for row in part], "embedding": list(vectors)})
        table.to_parquet(Path(folder, "vectors", f"part.{i}.parquet"))

    documents = daskseed.read(Path(folder, "vectors"), columns="embedding", id="doc")
    model = daskseed.KMeans(30, metric="cosine", random_state=0).fit(documents)
    model.write_labels(documents, Path(folder, "labels.parquet"))
    labels = pd.read_parquet(Path(folder, "labels.parquet"))

print(labels.head())
print(f"agreement with the true topics: {adjusted_rand_score(truth, labels['cluster']):.2f}")
