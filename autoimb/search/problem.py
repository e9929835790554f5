"""What is made once before the search: the rows, their splits and their encodings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autoimb.data.arguments import FitArguments, read_arguments
from autoimb.data.profile import DataProfile
from autoimb.data.table import Table
from autoimb.errors import InputError
from autoimb.features.encoder import Encoder
from autoimb.features.training_set import TrainingSet
from autoimb.io.partitions import is_partitioned, subsample_partitions
from autoimb.options import Options
from autoimb.search.workers import connect
from autoimb.utils.arrays import Split
from autoimb.utils.threads import threads
from autoimb.validation.folds import CrossValidation, encode_fold, encode_rows
from autoimb.validation.leakage import target_leakage_notes
from autoimb.validation.splits import from_splitter, make_splits


@dataclass(frozen=True)
class Problem:
    """What the search, the selection and the refit all work on."""

    options: Options
    table: Table
    splits: Sequence[Split]
    cv: CrossValidation
    #: The encoder of all the rows, and their encoding, for the refit.
    encoder: Encoder
    all_rows: TrainingSet
    #: These two are for the model's records. They are made now, so that the budget has paid for them.
    profile: DataProfile
    notes: Sequence[str]


def read_inputs(X: Any, y: Any, weight: Any, groups: Any, timestamps: Any, options: Options) -> FitArguments:
    """A partitioned table is first subsampled where it lies, on the cluster if there is one."""
    per_row, stands_for = [y, weight, groups, timestamps], None
    if is_partitioned(X):
        if isinstance(options.cv, Iterable):
            raise InputError("A partitioned table's rows have no positions to list in cv. Pass a splitter.")
        with connect(options.scheduler) as client:
            X, per_row, stands_for = subsample_partitions(X, per_row, options.reading, client)
    y, weight, groups, timestamps = per_row
    arguments = read_arguments(X, y, weight, groups, timestamps, options.reading.date_format)
    return replace(arguments, stands_for=stands_for)


def split_table(table: Table, arguments: FitArguments, options: Options) -> list[Split]:
    gap = options.gap_in_units(arguments.times is not None, arguments.has_dates)
    if options.reading.has_splitter:
        labels = arguments.classes[arguments.y]
        return from_splitter(options.cv, arguments.rows, labels, arguments.group_values, table.positions)
    return make_splits(table.y, options.cv, options.seed, table.groups, table.times, gap)


def encode_table(table: Table, splits: Sequence[Split], options: Options) -> Problem:
    """Fit an encoder inside each fold, and one on all the rows."""
    options.metric.check(table.labels.classes)
    with threads(options.n_threads) as pool:
        whole = pool.submit(encode_rows, table, np.arange(len(table.y)), splits)
        profile = pool.submit(DataProfile.of, table.values, table.stands_for)
        folds = list(pool.map(lambda split: encode_fold(table, split, splits), splits))
        encoder, all_rows = whole.result()
        notes = [*table.notes, *target_leakage_notes(encoder, all_rows, table.labels.rare)]
        cv = CrossValidation.of(table, folds)
        return Problem(options, table, splits, cv, encoder, all_rows, profile.result(), notes)
