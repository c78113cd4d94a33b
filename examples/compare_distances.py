"""Compare Euclidean, Manhattan and Minkowski distance, and plot the score against k.

    python examples/compare_distances.py [PICTURE]

It needs the `plot` extra. Each curve comes from one search of the training rows. The test rows
play no part in choosing k.
"""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lookalike.neighbors import KNeighborsClassifier, KNeighborsRegressor

DISTANCES = {"Euclidean": 2, "Manhattan": 1, "Minkowski, p = 3": 3}
TASKS = [
    ("Breast cancer", load_breast_cancer, KNeighborsClassifier, "accuracy"),
    ("Diabetes", load_diabetes, KNeighborsRegressor, "R²"),
]

figure, panels = plt.subplots(1, len(TASKS), figsize=(10, 3.8), layout="constrained")
for panel, (title, load, estimator, score) in zip(panels, TASKS, strict=True):
    X_train, X_test, y_train, y_test = train_test_split(*load(return_X_y=True), random_state=0)
    for distance, p in DISTANCES.items():
        knn = estimator(n_neighbors="auto", p=p)
        tested = make_pipeline(StandardScaler(), knn).fit(X_train, y_train).score(X_test, y_test)
        k, curve = knn.n_neighbors_, knn.loo_scores_
        print(f"{title:14} {distance:17} k = {k:2}, test {score} {tested:.3f}")
        panel.plot(range(1, len(curve) + 1), curve, "o-", markevery=[k - 1], label=distance)
    panel.set(title=title, xlabel="k (a dot marks the best)", ylabel=f"leave-one-out {score}")
    panel.set_xscale("log")
    panel.set_xticks([1, 2, 5, 10, 20, 50, 100], [1, 2, 5, 10, 20, 50, 100])
    panel.spines[["top", "right"]].set_visible(False)
    panel.legend(frameon=False)

picture = sys.argv[1] if len(sys.argv) > 1 else "compare_distances.png"
figure.savefig(picture)
print(f"Wrote {picture}")
