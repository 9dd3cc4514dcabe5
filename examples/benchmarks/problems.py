"""Seeded clustering problems, and what scikit-learn makes of them. The tests draw from here too."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import scipy.sparse
import zarr
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin
from sklearn.preprocessing import normalize

# scikit-learn's k-means++ takes seconds at this many rows × centres × (columns + 30).
MOST_PEER_WORK = 4e9
MOST_VALUES = 8e6
MOST_ROWS = 200_000
SHAPES = ("groups", "nested", "near-copies", "heavy tails", "outliers", "hubs", "manifold", "topics")


@dataclass
class Problem:
    seed: int
    X: object  # an array, or CSR
    k: int
    groups: np.ndarray  # that each row was drawn from
    weights: np.ndarray | None = None
    metric: str = "euclidean"
    chunk_rows: int | None = None  # if the rows are given as a Zarr store
    budget: int | None = None
    traits: list[str] = field(default_factory=list)

    def __str__(self):
        n, d = self.X.shape
        return f"{self.seed}: {n:,} × {d}, k = {self.k:,}, {', '.join(self.traits)}"

    def given(self, folder):
        """The data as daskseed is given it, and the options that go with it."""
        options = {"sample_weight": self.weights, "metric": self.metric, "memory_budget": self.budget}
        if self.chunk_rows is None:
            return self.X, options
        path = Path(folder) / "problem.zarr"
        zarr.create_array(path, data=self.X, chunks=(self.chunk_rows, self.X.shape[1]), overwrite=True)
        return path, options

    def points(self):
        """The rows in float64; under the cosine, of length 1."""
        X = self.X.astype(np.float64)
        return normalize(X) if self.metric == "cosine" else X

    def cost(self, centers):
        """The cost of some centres, without daskseed."""
        X = self.points()
        centers = np.asarray(centers, np.float64)
        centers = normalize(centers) if self.metric == "cosine" else centers
        if not scipy.sparse.issparse(X):  # products cancel far from the origin
            origin = np.median(centers, axis=0)
            X, centers = X - origin, centers - origin
        labels = pairwise_distances_argmin(
            X, centers, metric="manhattan" if self.metric == "manhattan" else "euclidean"
        )
        costs = np.empty(len(labels))
        for start in range(0, len(labels), 4096):
            gaps = np.abs(np.asarray(X[start : start + 4096] - centers[labels[start : start + 4096]]))
            costs[start : start + 4096] = (gaps if self.metric == "manhattan" else gaps**2).sum(axis=1)
        return float(np.average(costs, weights=self.weights))

    def reference(self):
        """The centres of scikit-learn's converged `KMeans`; or where that is too slow, of the true groups."""
        return self._middles(self.points(), self.groups) if is_too_slow(*self.X.shape, self.k) else self.by_peer()

    def by_peer(self):
        X = self.points()
        with warnings.catch_warnings(action="ignore"):
            model = KMeans(self.k, n_init=1, random_state=self.seed).fit(X, sample_weight=self.weights)
        return self._middles(X, model.labels_) if self.metric == "manhattan" else model.cluster_centers_

    def _middles(self, X, labels):
        weights = np.ones(len(labels)) if self.weights is None else self.weights
        _, labels = np.unique(labels, return_inverse=True)
        if self.metric == "manhattan":
            return np.array([np.median(X[labels == c], axis=0) for c in range(labels.max() + 1)])
        members = scipy.sparse.csr_array((weights, (labels, np.arange(len(labels)))))
        sums = members @ X
        return (sums.toarray() if scipy.sparse.issparse(sums) else sums) / members.sum(axis=1)[:, None]


def is_too_slow(n, d, k):
    return n * k * (d + 30) > MOST_PEER_WORK


def problem(seed, ks=(2, 30_000), widths=(1, 1000), shape=None):
    """A problem whose k and number of columns lie in these ranges."""
    rng = np.random.default_rng(seed)
    k = round(_between(rng, *ks))
    d = round(_between(rng, widths[0], max(widths[0], min(widths[1], MOST_VALUES / (8 * k)))))
    most_rows = min(MOST_ROWS, MOST_VALUES / d)
    n = round(_between(rng, min(max(4 * k, 300), most_rows), most_rows))
    shape = shape or rng.choice(SHAPES)
    d = max(d, 50) if shape == "topics" else d
    # Only where there are k groups can they stand in for scikit-learn. Other shapes are cut to a size that it can take.
    if is_too_slow(n, d, k) and shape not in ("groups", "nested", "near-copies"):
        k = min(k, int((MOST_PEER_WORK / (d + 30) / 8) ** 0.5))
        n = min(n, int(MOST_PEER_WORK / (d + 30) / k))
    n_groups = k if is_too_slow(n, d, k) else min(max(1, round(k * rng.choice([0.1, 0.5, 0.9, 1, 1, 1, 2, 5]))), n // 2)
    traits = [str(shape), f"{n_groups:,} groups"]
    groups = _group_of_each_row(rng, n, n_groups, traits)
    X = _topics(rng, groups, d) if shape == "topics" else _dense(rng, groups, d, shape, traits)
    return _as_held(rng, Problem(seed, X, k, groups, traits=traits))


def _between(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _group_of_each_row(rng, n, n_groups, traits):
    sizes = rng.choice(["even", "even", "1/rank", "lognormal", "one giant"])
    traits.append(f"{sizes} sizes")
    shares = {
        "even": np.ones(n_groups),
        "1/rank": 1 / np.arange(1, n_groups + 1),
        "lognormal": rng.lognormal(0, 1.5, n_groups),
        "one giant": np.append(30.0 * n_groups, np.ones(n_groups - 1)),
    }[sizes]
    drawn = rng.choice(n_groups, n - 2 * n_groups, p=shares / shares.sum())
    return rng.permutation(np.concatenate([drawn, np.arange(2 * n_groups) // 2]))


def _dense(rng, groups, d, shape, traits):
    n, n_groups = len(groups), groups.max() + 1
    # The means are spread so that the gap to the next is about this many deviations, in any number of columns.
    gap = _between(rng, 300, 3000) if shape == "near-copies" else _between(rng, 1, 300)
    traits.append(f"gap {gap:.3g}")
    means = rng.standard_normal((n_groups, d)) * gap * n_groups ** (1 / d) / d**0.25 / 2
    if shape == "nested":
        for count in (round(n_groups**0.6), round(n_groups**0.3)):
            parents = rng.standard_normal((count, d)) * means.std() * _between(rng, 1, 10)
            means += parents[np.arange(n_groups) * count // n_groups]
    noise = rng.standard_normal((n, d))
    if shape == "heavy tails":
        freedom = rng.choice([1, 2, 3])
        noise /= np.sqrt(rng.chisquare(freedom, (n, rng.choice([1, d]))) / freedom)
    if rng.random() < 0.3:
        traits.append("uneven widths")
        noise *= rng.lognormal(0, 1, (n_groups, 1))[groups]
    if rng.random() < 0.3:
        traits.append("uneven columns")
        noise *= (1 + np.arange(d) / _between(rng, 1, 20)) ** -0.5
    X = means[groups] + noise
    if shape == "outliers":
        far = rng.integers(n, size=round(_between(rng, 1, 2 * n_groups)))
        X[far] += rng.standard_normal((len(far), d)) * X.std() * 10 ** rng.uniform(0, 3, (len(far), 1))
    elif shape == "hubs":  # rows on a shell, and a few near its middle
        X = noise + means[groups] / means.std().clip(1e-9) * rng.uniform(0, 0.5)
        X[rng.integers(n, size=max(2, n // 1000))] *= 0.01
    elif shape == "manifold":
        hidden = rng.standard_normal((n, rng.integers(1, 9)))
        X = np.sin(hidden @ rng.standard_normal((hidden.shape[1], d)) + rng.uniform(0, 6, d)) + 0.02 * noise
    elif shape == "near-copies":  # and exact ones
        twins = np.unique(groups, return_index=True)[1][groups]
        X = np.where((rng.random(n) < 0.3)[:, None] & (np.bincount(groups)[groups] > 8)[:, None], X[twins], X)
    return X


def _topics(rng, groups, d):
    """TF-IDF of short texts. A word comes from the text's topic or from the language, by Zipf's law in either."""
    lengths = 2 + rng.poisson(_between(rng, 3, 40), len(groups))
    texts = np.repeat(np.arange(len(groups)), lengths)
    words = (d ** rng.random(len(texts))).astype(int) - 1
    on_topic = rng.random(len(texts)) < rng.uniform(0.2, 0.8)
    starts, strides = rng.integers(1, d, (2, groups.max() + 1))
    words = np.where(on_topic, (starts[groups[texts]] + strides[groups[texts]] * words) % d, words)
    places = (texts.astype(np.int32), words.astype(np.int32))
    counts = scipy.sparse.csr_array((np.ones(len(texts)), places), shape=(len(groups), d))
    rarity = 1 + np.log(len(groups) / (1 + np.bincount(counts.indices, minlength=d)))
    counts.data *= rarity[counts.indices]
    return normalize(counts)


def _as_held(rng, p):
    """Vary what is not the rows' shape: their order, weights, metric, type and storage."""
    n, d = p.X.shape
    is_sparse = scipy.sparse.issparse(p.X)
    if rng.random() < 0.3:
        p.traits.append("in order")
        order = np.argsort(p.groups, kind="stable")
        p.X, p.groups = p.X[order], p.groups[order]
    if rng.random() < 0.25:
        p.traits.append("weighted")
        p.weights = rng.lognormal(0, rng.uniform(0.3, 2), n)
    if d > 2 and rng.random() < 0.2:
        p.metric = "cosine"
    elif not is_sparse and n * p.k * d < 3e8 and rng.random() < 0.1:
        p.metric = "manhattan"
    p.traits += [p.metric] * (p.metric != "euclidean")
    if rng.random() < 0.6 and abs(p.X).max() < 1e5:
        p.X = p.X.astype(np.float32)
    if not is_sparse and rng.random() < 0.3:
        p.chunk_rows = round(_between(rng, n / 50, n))
        p.traits.append(f"chunks of {p.chunk_rows:,}")
        if p.metric != "manhattan" and rng.random() < 0.5:
            p.budget = max(p.X.nbytes // 2, 40 * p.k * (8 * d + 60), 10**6)
            p.traits.append(f"a budget of {p.budget / 1e6:.0f} MB")
    return p
