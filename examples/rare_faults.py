"""Several rare classes, with a report, and the rows most worth labelling next."""

import numpy as np
from sklearn.datasets import make_classification

from autoimb import AutoImbalance

X, codes = make_classification(
    4000, 12, n_informative=6, n_classes=4, weights=[0.9, 0.05, 0.03], random_state=0
)
y = np.array(["sound", "scratch", "dent", "crack"])[codes]

model = AutoImbalance("f1_macro", time_budget=4).fit(X[:2500], y[:2500])
print(model.summary())
print("Label these next:", model.suggest_labels(X[2500:], 10))
model.report("faults.html")
