"""Data that k-means tools get wrong. Each function returns the rows and k; some add weights."""

import numpy as np


def heavy_tails(n=500_000):
    """Traffic counts: two columns have rare values over many decades, and one value dwarfs the rest."""
    rng = np.random.default_rng(1)
    X = 10 * rng.standard_normal((n, 8))
    for column, rate in enumerate((5e-4, 2e-4)):
        X[:, column] += (rng.random(n) < rate) * 10 ** rng.uniform(3, 6.5, n)
    X[n // 2, 0] = 7e8
    return X, 100


def islands(n=500_000):
    """Two halves a million apart, in order, with 20 groups of five rows a thousand off them."""
    rng = np.random.default_rng(1)
    X = rng.standard_normal((n, 8)) + np.outer(np.arange(n) >= n // 2, 1e6 * np.eye(8)[0])
    for first in rng.integers(n - 10, size=20):
        X[first : first + 5] += 1e3 * rng.standard_normal(8)
    return X, 50


def far_from_origin():
    """Five float32 groups, 20 apart and four million out."""
    rng = np.random.default_rng(2)
    return np.float32(4e6 + 20.0 * rng.integers(5, size=(20_000, 1)) + rng.standard_normal((20_000, 2))), 5


def tiny_units(unit=1e-6):
    """Twelve overlapping groups, in very small units."""
    rng = np.random.default_rng(3)
    means = rng.uniform(0, 10, (12, 3))
    return unit * (means[rng.integers(12, size=20_000)] + rng.standard_normal((20_000, 3))), 12


def half_precision():
    """float16 groups at 400 and 600, whose squares overflow float16."""
    noise = np.random.default_rng(4).standard_normal((2000, 16))
    return np.float16(noise + np.where(np.arange(2000) < 1000, 400, 600)[:, None]), 2


def pixels():
    """uint8 values whose differences wrap around."""
    return np.uint8([[value] * 3 for value in (10, 11, 250, 251)] * 500), 2


def barely_distinct():
    """One row 100,000 times, and nine others over nine decades."""
    X = np.zeros((100_009, 4))
    X[10_000:100_000:10_000, 0] = np.logspace(-4, 4, 9)
    return X, 10


def archipelago(n=300_000, groups=200, tiny=100, uneven=False, seed=5):
    """Far-apart groups, some with a group of four rows beside them. Returns each row's group too."""
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, groups + 1) if uneven else np.ones(groups)
    means = 1e6 * rng.standard_normal((groups, 6))
    means = np.vstack([means, means[rng.integers(groups, size=tiny)] + 500 * rng.standard_normal((tiny, 6))])
    labels = np.append(rng.choice(groups, n, p=shares / shares.sum()), np.repeat(groups + np.arange(tiny), 4))
    labels = rng.permutation(labels)
    return means[labels] + rng.standard_normal((len(labels), 6)), groups + tiny, labels


def power_law(n=150_000):
    return np.random.default_rng(6).pareto(1.1, (n, 5)), 40


def mostly_duplicates(n=200_000):
    rng = np.random.default_rng(7)
    X = 5 * rng.standard_normal((3, 4))[rng.integers(3, size=n)]
    X[rng.integers(n, size=2000)] = 5 * rng.standard_normal((2000, 4))
    return X, 30


def _groups(n, d, groups=20):
    rng = np.random.default_rng(8)
    return 3 * rng.standard_normal((groups, d))[rng.integers(groups, size=n)] + rng.standard_normal((n, d))


def mostly_zero_weights(n=200_000):
    X, weights = _groups(n, 5), np.arange(n) % 400 == 0
    X[~weights] += 1000
    return X, 20, weights.astype(float)


def enormous_weight(n=100_000):
    weights = np.ones(n)
    weights[n // 3] = 1e12
    return _groups(n, 5), 20, weights


def constant_columns(n=100_000):
    return np.hstack([np.full((n, 3), 1e9), _groups(n, 3), np.zeros((n, 2))]), 20


def one_column(n=200_000):
    return np.random.default_rng(9).lognormal(0, 2, (n, 1)), 25


def wide(n=24_000):
    return np.float32(_groups(n, 2000, 10)), 10
