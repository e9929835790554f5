"""`History`: the earlier rows that a model's history columns are computed from."""

import threading
import warnings
from typing import Any

import numpy as np
import pandas as pd

from autoimb.data.aliases import ColumnLike, TableLike
from autoimb.data.arguments import as_series
from autoimb.data.duplicates import mixed_hashes
from autoimb.data.frames import as_one_row
from autoimb.data.history.events import LABEL, TIME, keys_of
from autoimb.data.history.plan import HistoryPlan, Key
from autoimb.data.history.windows import Tracks, fill_row, fill_rows
from autoimb.data.schema import Schema
from autoimb.errors import AutoImbWarning, InputError
from autoimb.utils.arrays import Array

#: The index is built anew, without the rows that no window can reach, once the rows added since outnumber
#: both this and half of the others.
MIN_ADDED = 5_000
#: A batch with more than this share of the history's rows is quicker to handle whole than track by track.
BATCH_SHARE = 0.01


class History:
    """Earlier rows, indexed by entity. Get one from a model's `history`, and pass it as `history=`.

    Any number of threads may score with it and add to it. As rows are added, it drops those that are too old
    for any window, so its memory stays bounded.
    """

    def __init__(
        self, plan: HistoryPlan, schema: Schema, log: Any, y: Any = None, is_indexed: bool = True
    ) -> None:
        self.plan, self._schema, self._is_indexed = plan, schema, is_indexed
        self._lock = threading.Lock()
        #: Rows before this time may have been dropped.
        self._kept_from = -np.inf
        rows = self._frame(log)
        self._hold(self._read(rows, y, with_labels=True))
        if plan.uses_labels and len(rows) and y is None and not plan.fields.has_labels(rows):
            where = f"a column {plan.fields.target!r}" if plan.fields.target else "model.history(log, y)"
            message = (
                f"The history has no labels, which the model uses. Pass those that are known, as {where}."
            )
            warnings.warn(message, AutoImbWarning, stacklevel=4)

    def __len__(self) -> int:
        return len(self._events) + len(self._added)

    def __repr__(self) -> str:
        return f"History({len(self):,} rows, by {', '.join(self.plan.entities)})"

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {
                "plan": self.plan,
                "_schema": self._schema,
                "_kept_from": self._kept_from,
                "_events": self._all(),
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock(), _is_indexed=True)
        self._hold(self._events)

    def add(self, rows: TableLike, y: ColumnLike | None = None) -> None:
        """Let rows count for later ones. They may arrive in any order.

        Parameters
        ----------
        rows : frame, dict or list of dicts
            One row or many, with their labels where those are known.
        y : array-like or str, optional
            The labels, if the rows do not hold them under their name in training.
        """
        events = self._read(rows, y, with_labels=True)
        with self._lock:
            if len(events) > 1 + BATCH_SHARE * len(self):
                self._renew(events)
                return
            for at in range(len(events)):
                self._insert(events[at : at + 1])
            if len(self._added) > max(MIN_ADDED, len(self._events) / 2):
                self._renew(events[:0])

    def label(self, rows: TableLike, y: ColumnLike | None = None) -> None:
        """Give rows that were added earlier their labels. It takes time by the size of the whole history.

        Parameters
        ----------
        rows : frame, dict or list of dicts
            The rows as they were added, now with their labels. Any that the history lacks are ignored.
        y : array-like or str, optional
            The labels, if the rows do not hold them under their name in training.
        """

        def hashes(events: Array) -> Array:
            return mixed_hashes(np.delete(np.nan_to_num(events, nan=np.pi), LABEL, axis=1).T, len(events))

        labelled = self._read(rows, y, with_labels=True)
        labels = pd.Series(labelled[:, LABEL]).groupby(hashes(labelled)).mean()
        with self._lock:
            events = self._all()
            found = labels.reindex(hashes(events)).to_numpy()
            events[:, LABEL] = np.where(np.isnan(found), events[:, LABEL], found)
            self._hold(events)

    def features(self, rows: TableLike) -> pd.DataFrame:
        """Compute the history columns.

        Rows that are later than the history's last row count for each other, without their labels.

        Parameters
        ----------
        rows : frame, dict or list of dicts
            The rows being scored.

        Returns
        -------
        DataFrame
            The rows with their history columns added. The model needs no history for these.
        """
        return self._with_columns(self._frame(rows), None)

    def complete(self, X: Any, y: Any = None) -> Any:
        """`features` for the model's own use. One row stays a dict, and with `y`, labels count once ripe."""
        row = as_one_row(X) if y is None and self._is_indexed else None
        event = None if row is None else self.plan.fields.read_one(row, with_labels=False)
        if row is None or event is None:
            return self._with_columns(self._frame(X), y)
        plan, cells = self.plan, event[0].tolist()
        values = [np.nan] * len(plan.columns)
        self._warn_if_lacking(cells[TIME])
        with self._lock, np.errstate(all="ignore"):
            for key in plan.steps:
                if (ids := _key_of(cells, key)) == ids:
                    fill_row(plan, key, self._track(key, ids), event, values)
        return {**row, **dict(zip(plan.names, values, strict=True))}

    def _with_columns(self, rows: pd.DataFrame, y: Any) -> pd.DataFrame:
        plan, events = self.plan, self._read(rows, y, with_labels=y is not None)
        columns = np.empty((len(plan.columns), len(rows)))
        if len(rows):
            self._warn_if_lacking(events[:, TIME].min())
            with self._lock:
                is_later = events[:, TIME] > self._end
                pasts = self._pasts(events)
            with np.errstate(all="ignore"):
                for key, past in pasts.items():
                    seen = np.concatenate([past, events[is_later]]) if is_later.any() else past
                    fill_rows(plan, key, seen, events, columns)
        added = pd.DataFrame(columns.T, rows.index, plan.names, copy=False)
        return pd.concat([rows.loc[:, ~rows.columns.isin(plan.names)], added], axis=1)

    def _pasts(self, events: Array) -> dict[Key, Array]:
        """For each key, at least the events that these can see."""
        if not self._is_indexed or len(events) > BATCH_SHARE * len(self):
            return dict.fromkeys(self.plan.steps, self._all() if self._added else self._events)
        return {
            key: np.concatenate([self._track(key, ids) for ids in pd.unique(keys_of(events, key)).tolist()])
            for key in self.plan.steps
        }

    def _frame(self, X: Any) -> pd.DataFrame:
        return pd.DataFrame() if isinstance(X, list) and not X else self._schema.with_names(X)

    def _read(self, X: Any, y: Any, with_labels: bool) -> Array:
        if isinstance(X, History):
            raise InputError("This History is already indexed. Pass it as history=, or pass the rows.")
        row = as_one_row(X) if y is None else None
        if row is not None and (event := self.plan.fields.read_one(row, with_labels)) is not None:
            return event
        rows = self._frame(X)
        return self.plan.fields.read(rows, None if y is None else as_series(y, rows, "target"), with_labels)

    def _hold(self, events: Array) -> None:
        self._events, self._end = events, events[:, TIME].max(initial=-np.inf)
        self._tracks = {key: Tracks.of(events, key) for key in self.plan.steps if self._is_indexed}
        #: The events added since, and the tracks that they changed.
        self._added: list[Array] = []
        self._changed: dict[tuple[Key, float | complex], Array] = {}

    def _all(self) -> Array:
        return np.concatenate([self._events, *self._added])

    def _track(self, key: Key, ids: float | complex) -> Array:
        changed = self._changed.get((key, ids))
        return self._tracks[key].track(ids) if changed is None else changed

    def _insert(self, event: Array) -> None:
        cells = event[0].tolist()
        for key in self.plan.steps:
            if (ids := _key_of(cells, key)) == ids:
                track = self._track(key, ids)
                at = track[:, TIME].searchsorted(cells[TIME], side="right")
                self._changed[key, ids] = np.concatenate([track[:at], event, track[at:]])
        self._added.append(event)
        self._end = max(self._end, cells[TIME])

    def _renew(self, new: Array) -> None:
        """Index everything anew. The present is the added rows' median time, which no stray date can move."""
        added = np.concatenate([*self._added, new])
        events = np.concatenate([self._events, added])
        oldest = np.median(added[:, TIME]) - self.plan.reach
        if np.count_nonzero(is_old := events[:, TIME] < oldest) > MIN_ADDED:
            events, self._kept_from = events[~is_old], max(self._kept_from, oldest)
        self._hold(events)

    def _warn_if_lacking(self, first: float) -> None:
        plan = self.plan
        if len(self) and first - self._end > plan.stale_after:
            unit = " days" if plan.fields.time.kind == "date" else ""
            lag = f"{(first - self._end) / plan.time_unit:.3g}{unit}"
            problem = f"ends {lag} before the rows being scored. Add the rows in between"
        elif first - plan.reach < self._kept_from:
            problem = "has dropped rows that these old ones would see. Pass their own log as history"
        else:
            return
        warnings.warn(
            f"The history {problem}, or their entities will look idle.", AutoImbWarning, stacklevel=2
        )


def _key_of(cells: list[float], key: Key) -> float | complex:
    """`keys_of` for one event."""
    return cells[key[0]] if len(key) == 1 else complex(cells[key[0]], cells[key[1]])
