"""A screening test that must catch 90% of cases, then the same model for a place where cases are rarer."""

from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

from autoimb import AutoImbalance

X, y = make_classification(4000, n_informative=5, weights=[0.94], flip_y=0, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

model = AutoImbalance("specificity@recall=0.9", time_budget=4).fit(X_train, y_train)
print(model.summary())
print("Recall on new rows:", model.evaluate(X_test, y_test)["recall"])

print(model.with_prevalence(0.01).summary())
