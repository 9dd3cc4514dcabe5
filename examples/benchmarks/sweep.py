"""The quality sweep over generated problems, and what each of the solvers' devices is worth on it."""

import math
import warnings
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import numpy as np
import sklearn.cluster
from harness import compare, cost, heading, line, seconds, timed
from inputs import image_patches, real_sets, text_set
from problems import is_too_slow, problem
from sklearn.metrics import pairwise_distances_argmin

import daskseed
from daskseed.errors import DataError
from daskseed.local import solver

TARGETS = {1: 1.02, 0: 1.5}
# The true groups can be out of anyone's reach. scikit-learn is run after all if it needs less than this many times
# the usual limit, and a target is missed against them.
PATIENCE = 20
# Each device, and the constants that switch it off.
DEVICES = {
    "nothing": {},
    "shards: overshoot": {"sharded.schedule._OVERSHOOT": 0},
    "shards: swaps that count on later steps": {"sharded.schedule._LEAST_GAIN_TO_LOSS": 1},
    "shards: the search for strays": {"sharded.schedule._STRAY_WORK": 0},
    "shards: splits": {"sharded.splits._TRIED_SHARE": 0, "sharded.splits._LEAST_TRIED": 1e-9},
    "shards: more candidates in more columns": {"sharded.schedule._WIDTHS_THAT_DOUBLE": ()},
    "driver: momentum": {
        f"local.solver.{name}": getattr(solver, name)._replace(momentum=0)
        for name in ("_FIRST", "_AFTER_ADDING", "_AFTER_DROPPING", "_FINE")
    },
    "driver: swaps": {"local.solver._SWAPS_UNTIL": 0},
    "driver: Hartigan's moves": {"local.solver.after_row_moves": lambda clustering: clustering},
}


def seed_cost(settings, p, **options):
    data, given = p.given(settings.scratch)
    return p.cost(daskseed.seed(data, p.k, random_state=p.seed, **given, **options))


def quality_sweep(settings, count=300):
    """`--seed` chooses other problems."""
    ratios = {effort: {} for effort in TARGETS}
    over_kmpp = {}
    for seed in range(settings.seed, settings.seed + count):
        p = problem(seed)
        costs = {effort: seed_cost(settings, p, effort=effort) for effort in TARGETS}
        peer = p.cost(p.reference())
        is_missed = any(costs[effort] > target * peer for effort, target in TARGETS.items())
        if is_missed and is_too_slow(*p.X.shape, p.k) and not is_too_slow(*p.X.shape, p.k / PATIENCE):
            peer = p.cost(p.by_peer())
        for effort in TARGETS:
            ratios[effort][str(p)] = costs[effort] / peer
        plain = daskseed.kmpp(p.X, p.k, sample_weight=p.weights, metric=p.metric, random_state=seed)
        over_kmpp[str(p)] = costs[0] / p.cost(plain)
    for title, found in (("`seed`", ratios[1]), ("`effort=0`", ratios[0]), ("`effort=0` ÷ `kmpp`", over_kmpp)):
        heading(f"{title}: cost ratios on {count} problems", ("Ratio", "", ""))
        line("Median", f"{np.median(list(found.values())):.3f}")
        for name in sorted(found, key=found.get, reverse=True)[:5]:
            line(name, f"{found[name]:.3f}")


def even_sweep(settings, count=40):
    heading(f"Even clusters on {count} generated problems", ("Median", "Worst", "The worst problem"))
    found = defaultdict(dict)
    for i, shape in shapes(count):
        p = problem(settings.seed + i, (2, 1000), shape=shape)
        weights = np.ones(len(p.X)) if p.weights is None else p.weights
        new = partial(daskseed.KMeans, p.k, metric=p.metric if p.metric == "cosine" else "euclidean", random_state=i)
        sizes = np.bincount(new(balance=1).fit(p.X, sample_weight=p.weights).labels_, weights, p.k)
        found["`balance=1`: imbalance"][str(p)] = (sizes**2).mean() / sizes.mean() ** 2
        cap = math.ceil(1.2 * sizes.mean())
        try:
            model = new(max_size=cap).fit(p.X, sample_weight=p.weights)
        except DataError as error:
            line(f"Refused: {p}", "", "", error)
            continue
        found["A cap of 1.2 times the mean: largest ÷ cap"][str(p)] = (
            np.bincount(model.predict(p.X), weights).max() / cap
        )
        found["Its reads"][str(p)] = model.n_reads_
    for what, values in found.items():
        worst = max(values, key=values.get)
        line(what, f"{np.median(list(values.values())):.3g}", f"{values[worst]:.3g}", worst)


def ablation(settings, count=20):
    heading("With one device switched off: cost over that with all", ("Generated: mean", "Worst", "Real", "Time"))
    for kind, ks, real_k in (("shards", (3000, 10_000), 4096), ("driver", (2, 500), 100)):
        runs = [partial(seed_cost, settings, problem(settings.seed + i, ks, shape=shape)) for i, shape in shapes(count)]
        for X in (real_sets(settings)["MiniLM"](), image_patches()):
            runs.append(lambda X=X, k=real_k: daskseed.inertia(X, daskseed.seed(X, k, random_state=0)))
        for device, constants in DEVICES.items():
            if constants and not device.startswith(kind):
                continue
            with ExitStack() as stack:
                for name, value in constants.items():
                    stack.enter_context(patch(f"daskseed.{name}", value))
                took, costs = timed(lambda runs=runs: np.array([run() for run in runs]))
            if not constants:
                usual = costs
            generated, real = np.split(costs / usual, [count])
            cells = (f"{np.exp(np.log(generated).mean()):.4f}", f"{generated.max():.3f}")
            line(device, *cells, " and ".join(f"{ratio:.4f}" for ratio in real), seconds(took))


def shapes(count):
    """Sparse rows always go to the driver's solver, so they are left out."""
    kinds = ("groups", "nested", "near-copies", "heavy tails", "outliers", "hubs", "manifold")
    return [(i, kinds[i % len(kinds)]) for i in range(count)]


def fits(settings):
    heading("Default `KMeans`; scikit-learn's. Mean of 2 seeds")
    for name, load in (real_sets(settings) | {"TF-IDF": text_set}).items():
        X = load()[:200_000]
        k = 50 if name == "TF-IDF" else 100
        found = [
            [kind(k, random_state=seed).fit(X) for seed in range(2)]
            for kind in (daskseed.KMeans, sklearn.cluster.KMeans)
        ]
        costs = [np.mean([model.inertia_ for model in models]) for models in found]
        compare(f"{name}, k = {k}: cost", *costs, "{:.5g}".format)
        line("Clusters of one row", *(sum((np.bincount(m.labels_) == 1).sum() for m in models) for models in found))


def settling(settings):
    heading("The share of labels that 150 more Lloyd steps would change: worst of 5 seeds", ("Share", "Reads", "Cost"))
    rng = np.random.default_rng(settings.seed)
    brightness = rng.gamma(4, 1, (500_000, 1)) * [1, 1.2, 1.5, 0.3, 1.4, 1.6] + rng.normal(0, 1.2, (500_000, 6))
    sets = [("Brightness and noise", brightness, 6), ("Pixels", image_patches()[:, :3].astype(np.float64), 12)]
    if settings.data:
        sets.append(("Landsat", np.load(settings.data / "landsat.npz")["X"].astype(np.float64), 20))
    for name, X, k in sets:
        found = []
        for seed in range(5):
            model = daskseed.KMeans(k, random_state=seed).fit(X)
            with warnings.catch_warnings(action="ignore"):
                further = sklearn.cluster.KMeans(k, init=model.cluster_centers_, max_iter=150, tol=0).fit(X)
            changed = pairwise_distances_argmin(X, further.cluster_centers_) != model.labels_
            found.append((changed.mean(), model.n_reads_, model.inertia_ / cost(X, further.cluster_centers_)))
        share, reads, ratio = np.max(found, axis=0)
        line(f"{name}, k = {k}", f"{share:.2%}", f"{reads:.0f}", f"{ratio:.5f}")


BENCHMARKS = (quality_sweep, even_sweep, ablation, fits, settling)
