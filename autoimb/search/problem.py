"""What is made once before the search: the rows, their splits and their encodings."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autoimb.data.arguments import FitArguments, read_arguments
from autoimb.data.labels import MAX_CLASSES
from autoimb.data.profile import DataProfile
from autoimb.data.table import Table
from autoimb.errors import InputError, listing
from autoimb.features.encoder import Encoder
from autoimb.features.training_set import TrainingSet
from autoimb.io.partitions import is_partitioned, subsample_partitions
from autoimb.options import Options
from autoimb.search.recipe import Recipe
from autoimb.search.workers import connect
from autoimb.utils.arrays import Array, Matrix, Split
from autoimb.utils.threads import threads
from autoimb.validation.folds import CrossValidation, Fold, choose_columns, encode_chosen, encode_rows
from autoimb.validation.leakage import target_leakage_notes
from autoimb.validation.probes import Probes, count_probes, make_probes
from autoimb.validation.splits import FIRST_SHARE, from_splitter, make_splits

#: The screens for columns together take about this share of the budget on one core, at most.
SCREENING_SHARE = 0.15


@dataclass(frozen=True)
class Problem:
    """What the search, the selection and the refit all work on."""

    options: Options
    #: With the columns that the model reads, and with all that a fold may choose from.
    table: Table
    unscreened: Table
    splits: Sequence[Split]
    cv: CrossValidation
    #: The encoder of all the rows, and their encoding, for the refit.
    encoder: Encoder
    all_rows: TrainingSet
    #: All the folds' probes under that encoder, and their weights.
    probes: Matrix
    probe_weight: Array
    #: These two are for the model's records. They are made now, so that the budget has paid for them.
    profile: DataProfile
    notes: Sequence[str]
    #: How long one fold took to encode. A check of the split has to encode one more.
    encoding_seconds: float

    def for_recipes(self, recipes: Sequence[Recipe]) -> Problem:
        """Without the derived columns if none of these uses them, so that the model need not compute them."""
        if any(recipe.derived for recipe in recipes):
            return self
        return replace(
            self,
            unscreened=replace(self.unscreened, derives=False),
            encoder=replace(self.encoder, derived=None),
            all_rows=self.all_rows.without_derived(),
            probes=self.probes[:, : self.encoder.n_given],
        )


def read_inputs(X: Any, y: Any, weight: Any, groups: Any, timestamps: Any, options: Options) -> FitArguments:
    """A partitioned table is first subsampled where it lies, on the cluster if there is one."""
    per_row, stands_for = [y, weight, groups, timestamps], None
    if is_partitioned(X):
        if isinstance(options.cv, Iterable):
            raise InputError("A partitioned table's rows have no positions to list in cv. Pass a splitter.")
        with connect(options.scheduler) as client:
            X, per_row, stands_for = subsample_partitions(X, per_row, options.reading, client)
    y, weight, groups, timestamps = per_row
    arguments = read_arguments(
        X, y, weight, groups, timestamps, options.reading.date_format, bool(options.reading.entities)
    )
    return replace(arguments, stands_for=stands_for)


def split_table(table: Table, arguments: FitArguments, options: Options) -> list[Split]:
    if options.reading.has_splitter:
        labels = arguments.classes[arguments.y]
        return from_splitter(options.cv, arguments.rows, labels, arguments.group_values, table.positions)
    return make_splits(table.y, options.cv, options.seed, table.groups, table.times, table.gap, table.is_warm)


def encode_table(table: Table, splits: Sequence[Split], options: Options) -> Problem:
    """Fit an encoder inside each fold, and one on all the rows."""
    options.metric.check(table.labels.classes)
    seconds = SCREENING_SHARE * options.reading.seconds / (len(splits) + 1)
    table = replace(table, screening_seconds=seconds, derives=options.derive)
    rows = np.arange(len(table.y))

    def encode_all() -> tuple[Encoder, TrainingSet, DataProfile]:
        chosen, usual = choice.result(), table.usual_rows
        return *encode_rows(chosen, rows), DataProfile.of(chosen.values.take(usual), table.stands_for[usual])

    def encode_one(index: int) -> tuple[Fold, Probes, float]:
        start = time.thread_time()
        own, final = choose_columns(table, splits[index][0]), choice.result()
        both = table.without(table.schema.kinds.keys() - own.schema.kinds - final.schema.kinds.keys())
        probes = _probes_of_fold(both, splits, index, options.seed)
        fold = encode_chosen(own, splits[index], both.schema.narrow(probes.values, own.schema))
        probes = replace(probes, values=both.schema.narrow(probes.values, final.schema))
        return fold, probes, time.thread_time() - start

    with threads(options.n_threads) as pool:
        choice = pool.submit(choose_columns, table, rows)  # First, as the other tasks wait for it.
        whole = pool.submit(encode_all)
        folds, probes, durations = zip(*pool.map(encode_one, range(len(splits))), strict=True)
        encoder, all_rows, profile = whole.result()
        cv = CrossValidation.of(table, folds)
        return Problem(
            options,
            choice.result(),
            table,
            splits,
            cv,
            encoder,
            all_rows,
            probes=np.concatenate([encoder.transform(each.values) for each in probes]),
            probe_weight=np.concatenate([each.weight for each in probes]),
            profile=profile,
            notes=[
                *table.notes,
                *_unvalidated_notes(table, cv),
                *target_leakage_notes(encoder, all_rows.without_derived(), table.labels.rare),
            ],
            encoding_seconds=float(np.median(durations)),
        )


def _probes_of_fold(table: Table, splits: Sequence[Split], index: int, seed: int) -> Probes:
    """Each fold has as much weight among the probes as it has among the validation rows."""
    weight, (train, _) = table.true_weight, splits[index]
    totals = [weight[valid].sum() for _, valid in splits]
    share = totals[index] / np.sum(totals)
    width = table.values.numbers.shape[1] + len(table.values.codes) + table.values.terms_per_row
    n_probes = count_probes(sum(len(valid) for _, valid in splits), width)
    if len(np.unique(table.y[warm := train[table.is_warm[train]]])) == len(np.unique(table.y[train])):
        train = warm
    probes = make_probes(table, train, int(np.ceil(share * n_probes)), seed + index)
    return replace(probes, weight=share * probes.weight)


def late_classes(table: Table, cv: CrossValidation) -> Array:
    """For each class, whether both the earliest fold and the first part of the table lack it."""
    if table.times is None:
        return np.zeros(len(table.labels), dtype=bool)
    is_early = table.times <= np.quantile(table.times, FIRST_SHARE)
    is_learnt_first = np.bincount(cv.folds[0].train.y, minlength=len(table.labels)) > 0
    return np.asarray(~is_learnt_first & (np.bincount(table.y, is_early, len(table.labels)) == 0))


def _unvalidated_notes(table: Table, cv: CrossValidation) -> list[str]:
    is_too_small = np.bincount(table.y, minlength=len(table.labels)) < 2
    reasons = {
        "has a single row or none: it is kept, but too small to validate": is_too_small,
        "is in no fold's training and validation rows both, as when it occurs only early or only late. It is "
        "predicted, but the estimate does not cover it": ~cv.is_validated & ~is_too_small,
        "occurs only late, so few folds could learn it": cv.is_validated & late_classes(table, cv),
    }
    return [
        f"Class {listing(table.labels.classes[classes], MAX_CLASSES)} {reason}. Collect more of it, or merge "
        "it with another."
        for reason, classes in reasons.items()
        if classes.any()
    ]
