"""Choose k from one read of the data."""

from sklearn.datasets import make_blobs

import daskseed

X, _ = make_blobs(200_000, 8, centers=12, random_state=0)
curve = daskseed.elbow(X, range(2, 31), random_state=0)
print(f"suggested k: {curve.best_k}")
daskseed.plot.elbow(curve).figure.savefig("elbow_curve.png", dpi=100)
