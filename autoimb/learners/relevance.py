"""How much each encoded feature says about the class."""

import numpy as np

from autoimb.features.training_set import TrainingSet
from autoimb.utils.arrays import Array, divide, one_hot


def class_means(data: TrainingSet, X: Array) -> Array:
    members = one_hot(data.y, data.n_classes).astype(np.float32)
    return np.asarray(members / members.sum(axis=1, keepdims=True) @ X)


def relevance(data: TrainingSet) -> Array:
    """How much each feature alone says about the class, from 0 to 1.

    It is the correlation ratio with the classes counted equally, plus a term for differences in spread.
    """
    means = class_means(data, data.X)
    variances = np.maximum(class_means(data, np.square(data.X)) - means**2, 0)
    spread = variances.mean(axis=0) + means.var(axis=0)
    return np.sqrt(divide(means.var(axis=0) + np.sqrt(variances).var(axis=0), spread))
