"""The four papers' methods and random rows, side by side on Iris, with the Lloyd steps that each then needs."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris

import daskseed

X, k, runs = load_iris().data, 3, 300
methods = {
    "random rows": lambda X, k, random_state: np.random.default_rng(random_state).choice(
        np.unique(X, axis=0), k, replace=False
    ),
    "k-means++": daskseed.kmpp,
    "K-MC²": daskseed.kmc2,
    "AFK-MC²": daskseed.afkmc2,
    "cached AFK-MC²": daskseed.afkmc2_c,
}

figure, panels = plt.subplots(1, len(methods), figsize=(16, 3.6), sharey=True, layout="constrained")
for (name, method), ax in zip(methods.items(), panels, strict=True):
    starts = [method(X, k, random_state=seed) for seed in range(runs)]
    fits = [daskseed.KMeans(k, init=start, tol=0).fit(X) for start in starts]
    steps, cost = np.mean([fit.n_iter_ for fit in fits]), np.mean([fit.inertia_ for fit in fits])
    print(f"{name}: {steps:.1f} steps to a cost of {cost:.1f}, on average over {runs} runs")
    daskseed.plot.seeds(X, starts[0], ax=ax).set_title(
        f"{name}\n{fits[0].n_iter_} steps from here; {steps:.1f} on average"
    )
    ax.label_outer()
figure.savefig("iris_seeds.png", dpi=90)
