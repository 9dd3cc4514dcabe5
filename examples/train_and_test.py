"""Fit on a part of a pandas frame, and give both parts a cluster column."""

from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

import daskseed

frame = load_iris(as_frame=True).data
train, test = train_test_split(frame, test_size=0.25, random_state=0)

model = daskseed.KMeans(3, random_state=0).fit(train)
ax = daskseed.plot.clusters(train, model, held_out=test)
ax.set_title("Iris: three clusters, and the held-out rows")
ax.figure.savefig("train_and_test.png", dpi=100)

train, test = train.assign(cluster=model.labels_), test.assign(cluster=model.predict(test))
print(test.head())
