"""Slow, obvious versions of the algorithms. Nothing here imports daskseed."""

import itertools

import numpy as np
from scipy.spatial.distance import cdist

METRICS = {"euclidean": "sqeuclidean", "manhattan": "cityblock", "chebyshev": "chebyshev", "cosine": "cosine"}
"""SciPy's name for each metric's cost."""
DEGREES = {"euclidean": 2, "manhattan": 1, "chebyshev": 1, "cosine": 2}
"""The power to which a cost raises a difference."""


def costs(X, centers, metric="euclidean"):
    return cdist(np.asarray(X, float), np.asarray(centers, float), METRICS[metric])


def distances(X, centers, metric="euclidean"):
    table = costs(X, centers, metric)
    return np.sqrt(table) if metric == "euclidean" else table


def projected(X, metric):
    """Rows in the form in which a metric averages them."""
    return X / np.linalg.norm(X, axis=1, keepdims=True) if metric == "cosine" else X


def inertia(X, centers, weights=None, metric="euclidean"):
    least = np.concatenate([costs(X[i : i + 20_000], centers, metric).min(1) for i in range(0, len(X), 20_000)])
    return least.sum() if weights is None else least @ weights


def seeding_law(X, k, weights, method, m=None, metric="euclidean"):
    """The probability of each sequence of k row numbers."""
    table = costs(X, X, metric)
    table[np.diag_indices(len(X))] = 0
    law = {}
    for rows in itertools.permutations(range(len(X)), k):
        p = weights[rows[0]] / weights.sum()
        q = weights / weights.sum()
        if method == "afkmc2":
            q = (q + weights * table[rows[0]] / (weights @ table[rows[0]])) / 2
        for j in range(1, k):
            mass = weights * table[list(rows[:j])].min(0)
            p *= (mass / mass.sum() if method == "kmpp" else _chain_law(mass, q, m))[rows[j]]
        law[rows] = p
    return law


def _chain_law(mass, q, m):
    """Where a Metropolis chain of m draws ends, with an exact draw in place of an end at distance 0."""
    n = len(q)
    step = np.zeros((n, n))
    for x, y in itertools.product(np.flatnonzero(q), repeat=2):
        accept = 1 if mass[x] == 0 else min(1, mass[y] * q[x] / (mass[x] * q[y]))
        step[x, y] += q[y] * accept
        step[x, x] += q[y] * (1 - accept)
    end = q @ np.linalg.matrix_power(step, m - 1)
    return np.where(mass > 0, end, 0) + end[mass == 0].sum() * mass / mass.sum()


def _mode(values):
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts.argmax()]


def lloyd(X, centers, steps, metric="euclidean", center="mean"):
    """The centres after each step."""
    X, path = np.asarray(X, float), []
    if center != "mode":
        X = projected(X, metric)
    update = {"mean": np.mean, "median": np.median, "mode": _mode}[center]
    for _ in range(steps):
        labels = costs(X, centers, metric).argmin(1)
        centers = np.array([[update(column) for column in X[labels == c].T] for c in range(len(centers))])
        centers = projected(centers, metric)
        path.append(centers)
    return path
