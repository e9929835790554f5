"""The history columns of a fit: every candidate from the whole log, of which each fold chooses its own."""

from typing import Any

import numpy as np

from autoimb.data.arguments import FitArguments, as_series
from autoimb.data.history.events import TIME, EventFields
from autoimb.data.history.plan import HistoryPlan
from autoimb.data.table import Table
from autoimb.errors import InputError
from autoimb.io.partitions import is_partitioned, read_partitions
from autoimb.options import Options
from autoimb.search.workers import connect
from autoimb.utils.arrays import Array


def add_history(
    table: Table,
    X: Any,
    y: Any,
    earlier: Any,
    arguments: FitArguments,
    options: Options,
    pinned: HistoryPlan | None,
) -> Table:
    """`X` and `y` are as the user passed them. Their rows count as history if they are after `earlier`."""
    if not table.entities:
        if earlier is not None:
            raise InputError(
                "history needs entities. Name who or what a row is about in entities (--entities)."
            )
        return table
    from autoimb.data.history.candidates import with_candidates  # It compiles a kernel.

    def read_log(fields: EventFields) -> Array:
        if is_partitioned(X):
            with connect(options.scheduler) as client:
                log = read_partitions(X, y, fields.read, client)
        else:
            log = fields.read(arguments.rows, as_series(y, arguments.rows, "target"))
        if earlier is None:
            return log
        before = fields.read(table.schema.with_names(earlier))
        return np.concatenate([before, log[log[:, TIME] > before[:, TIME].max(initial=-np.inf)]])

    return with_candidates(table, arguments, options.reading, read_log, pinned)
