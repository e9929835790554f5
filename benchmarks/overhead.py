"""The share of `fit`'s CPU time that is spent outside learners and samplers.

python benchmarks/overhead.py FOLDER --budget 10
"""

import argparse
import time
import warnings
from functools import wraps
from unittest import mock

import numpy as np
from tables import autoimb, read_tables

from autoimb.learners.base import BuiltIn
from autoimb.search import recipe

inside = []


def counted(function):
    @wraps(function)
    def call(*args):
        start = time.thread_time()
        try:
            return function(*args)
        finally:
            inside.append(time.thread_time() - start)

    return call


def counted_fit(learner, task, settings, stages, fit=BuiltIn.fit):
    """Training alone counts as the learner's: predicting the validation rows does not."""
    models = fit(learner, task, settings, stages)
    return (counted(next)(models) for _ in stages)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--budget", type=float, default=10)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    shares = []
    with (
        mock.patch.object(BuiltIn, "fit", counted_fit),
        mock.patch.object(recipe, "resample", counted(recipe.resample)),
    ):
        for name, X, y in read_tables(args.folder):
            inside.clear()
            start = time.process_time()
            autoimb(X, y, args.budget)
            shares.append(1 - sum(inside) / (time.process_time() - start))
            print(f"{name:16} {shares[-1]:.1%}", flush=True)
    print(f"{'median':16} {np.median(shares):.1%}")


if __name__ == "__main__":
    main()
