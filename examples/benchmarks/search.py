"""Labelling at a large k: the exact search, probing, few columns and serving, each beside its best peer."""

from functools import partial
from unittest.mock import patch

import numpy as np
from harness import compare, heading, line, race, timed
from inputs import real_sets
from large_k import RUNNERS

import daskseed
from daskseed.api.warming import warm_up

LABELLED_ROWS = 100_000


def wide_sets(settings):
    warm_up()  # what runs only once must not be timed with its compiling
    for name, load in real_sets(settings).items():
        if name != "patches":
            yield name, load()


def some_rows(X, count=LABELLED_ROWS):
    return X[np.random.default_rng(0).permutation(len(X))[:count]]


def model_of(X, k, **options):
    return daskseed.KMeans.from_centers(daskseed.seed(X, k, effort=0, random_state=0), **options)


def flat_index(centers):
    import faiss

    index = faiss.IndexFlatL2(centers.shape[1])
    index.add(centers)
    return index


def by_floats(model, rows):
    """The search without its shortcuts, which is that of 0.2.0."""
    with patch("daskseed.search.centers.has_shortcut", lambda *shape: False):
        return model.predict(rows)


def exact_labels(settings):
    heading(f"Exact `predict` of {LABELLED_ROWS:,} rows", ("Time", "Speed over floats", "Over faiss's flat search"))
    for name, X in wide_sets(settings):
        rows = some_rows(X)
        for k in (4096, 16_384):
            model = model_of(X, k)
            ours, floats = race(min(settings.repeats, 2), partial(model.predict, rows), partial(by_floats, model, rows))
            peer, _ = timed(partial(flat_index(model.cluster_centers_).search, rows, 1))
            line(f"{name}, k = {k:,}", f"{ours:.2f} s", f"{floats / ours:.1f}", f"{peer / ours:.1f}")


def whole_job(settings, k=16_384):
    from superkmeans import SuperKMeans

    def ours(X):
        return daskseed.KMeans.from_centers(RUNNERS["`seed`, `effort=0`"](X, k))

    def peer(X):
        model = SuperKMeans(k, X.shape[1], hierarchical=True)
        centers = model.train(X)
        return centers, model.assign_training_points(X, centers)

    def per_row(X, centers, labels):
        picks = np.arange(0, len(X), 10)
        return ((X[picks] - centers[labels[picks]].astype(np.float64)) ** 2).sum() / len(picks)

    heading(f"k = {k:,}: `effort=0` and exact labels; SuperKMeans' `train` and `assign_training_points`")
    for name, X in wide_sets(settings):
        took, (model, labels) = timed(lambda X=X: (model := ours(X), model.predict(X)))
        peer_took, found = timed(partial(peer, X))
        compare(f"{name}: time", took, peer_took)
        compare(f"{name}: cost a row", per_row(X, model.cluster_centers_, labels), per_row(X, *found), "{:.5g}".format)


def large_fit(settings, k=16_384):
    heading(f"k = {k:,}: a default `fit`", ("Time", "÷ that of `seed`", "Reads", "Cost ÷ that with `tol=5e-4`"))
    for name, X in wide_sets(settings):
        seeding, _ = timed(partial(daskseed.seed, X, k, random_state=0))
        took, model = timed(partial(daskseed.KMeans(k, random_state=0).fit, X))
        longer = daskseed.KMeans(k, init=model.cluster_centers_, tol=5e-4).fit(X)
        line(name, f"{took:.1f} s", f"{took / seeding:.2f}", model.n_reads_, f"{model.inertia_ / longer.inertia_:.4f}")


def time_at_agreement(label, settings, exact, share=0.99):
    """The time of the first setting with which that share of the labels are exact."""
    for setting in settings:
        if (label(setting) == exact).mean() >= share:
            break
    return race(1, partial(label, setting))[0], setting


def probing(settings):
    import faiss

    heading("`n_probe`; faiss's HNSW. Each at its least setting that gives 99% the exact labels")
    for name, X in wide_sets(settings):
        for k in (16_384, 262_144)[: 1 + (len(X) >= 10**6)]:
            rows = some_rows(X, LABELLED_ROWS // 2)
            model = model_of(X, k)
            exact = model.predict(rows)
            graph = faiss.IndexHNSWFlat(X.shape[1], 32)
            graph.add(model.cluster_centers_)

            def by_graph(effort, graph=graph, rows=rows):
                graph.hnsw.efSearch = effort
                return graph.search(rows, 1)[1][:, 0]

            def by_probes(count, model=model, rows=rows):
                return model.set_params(n_probe=count).predict(rows)

            ours, n_probe = time_at_agreement(by_probes, (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, None), exact)
            peer, effort = time_at_agreement(by_graph, (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256), exact)
            compare(f"{name}, k = {k:,}: `n_probe={n_probe}`; `efSearch={effort}`", ours, peer)


def few_columns(settings, k=65_536):
    from scipy.spatial import cKDTree

    heading(f"A million rows of 3 columns, k = {k:,}; SciPy's `cKDTree` on both cores. Both build their tree")
    X = np.random.default_rng(0).standard_normal((10**6, 3))
    centers = X[:k] + 0.01
    ours = lambda: daskseed.KMeans.from_centers(centers).predict(X)  # noqa: E731
    compare("`predict`", *race(settings.repeats, ours, lambda: cKDTree(centers).query(X, workers=-1)))


def serving(settings, k=4096):
    heading(f"`predict` on MiniLM at k = {k:,}; faiss's flat search")
    X = real_sets(settings)["MiniLM"]()
    model = model_of(X, k)
    index = flat_index(model.cluster_centers_)
    for count, calls in ((1, 200), (32, 100), (1024, 10)):
        batches = np.split(some_rows(X, count * calls), calls)
        runs = (lambda f=f, batches=batches: list(map(f, batches)) for f in (model.predict, partial(index.search, k=1)))
        compare(f"{count:,} at a time", *(took / calls for took in race(settings.repeats, *runs)))
    rows = some_rows(X)
    eight, two, one = race(2, *(partial(model.predict, rows, n_nearest=count) for count in (8, 2, None)))
    compare("`n_nearest=8`", eight, timed(partial(index.search, rows, 8))[0])
    compare("`n_nearest=2`; our labels alone", two, one)


BENCHMARKS = (exact_labels, whole_job, large_fit, probing, few_columns, serving)
