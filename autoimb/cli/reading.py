"""Read the rows and labels that a command works on."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from autoimb.cli.frames import Batch, read_batches, read_table
from autoimb.data.names import column_names, find_column, match_names
from autoimb.data.parsing.cells import factorize
from autoimb.data.parsing.spelling import TRUTH, are_abbreviations, category_key, fold, is_present
from autoimb.data.schema import Schema
from autoimb.errors import AutoImbWarning, InputError
from autoimb.io import Dialect
from autoimb.model.file import read_model
from autoimb.model.model import Model

#: Missing among numbers, but they may well name a class.
_WORDS_FOR_NOTHING = ("none", "nil", "missing")


def open_model(path: Path, trusted: bool, date_format: str | None) -> Model:
    model = read_model(path, trusted)
    return model.with_date_format(date_format) if date_format else model


def batches_for(model: Model, source: str, dialect: Dialect, numbers: Sequence[str] = ()) -> Iterator[Batch]:
    """The file's rows as the model's own column kinds read them.

    Other columns stay as written, except costs and those named in `numbers`.
    """
    schema = model.schema
    kinds = dict.fromkeys([*numbers, *model.metric.columns], "number")
    plan = model.history_plan
    for column in (*schema.columns, *([plan.fields.time] if plan else [])) if schema.named else ():
        has_words = column.kind == "number" and (column.remarks or column.levels)
        kinds[column.name] = "mixed" if has_words else column.kind
    names_by_position = schema.names_by_position if schema.named else None
    for frame, cells in read_batches(source, dialect, kinds, names_by_position, infer=not schema.named):
        yield Batch(narrowed(schema, frame), cells)


def rows_for(model: Model, source: str, dialect: Dialect, numbers: Sequence[str] = ()) -> pd.DataFrame:
    return pd.concat(batch.frame for batch in batches_for(model, source, dialect, numbers))


def with_history(
    model: Model, rows: pd.DataFrame, source: str | None, dialect: Dialect, target: str | None = None
) -> Any:
    """The rows with their history columns, if a file of earlier rows is given."""
    return model.with_history(rows, source and rows_for(model, source, dialect), target)


def batches_with_history(model: Model, source: str, history: str | None, dialect: Dialect) -> Iterator[Batch]:
    """With history the file is read whole, as any of its rows may be in another's past."""
    batches = batches_for(model, source, dialect)
    if history is None:
        yield from batches
        return
    frames, cells = zip(*batches, strict=True)
    rows, start = with_history(model, pd.concat(frames), history, dialect), 0
    for own in cells:
        yield Batch(rows.iloc[start : start + len(own)], own)
        start += len(own)


def narrowed(schema: Schema, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with float32 or float16 in the columns that had it in training."""
    narrow = {column.name: column.precision for column in schema.columns if column.precision}
    is_by_position = not schema.named and rows.shape[1] == len(schema.given)
    found = zip(
        match_names(narrow, schema.given if is_by_position else rows.columns), narrow.values(), strict=True
    )
    floats = rows.select_dtypes("number").columns
    return rows.astype(
        {rows.columns[at]: to for at, to in found if at is not None and rows.columns[at] in floats}
    )


def read_labelled(
    source: str, dialect: Dialect, target: str, as_written: Iterable[str], keeps_unlabelled: bool = False
) -> tuple[pd.DataFrame, str]:
    frame = read_table(source, dialect, dict.fromkeys([*as_written, target], "category"))
    if frame.shape[1] == 1:
        raise InputError(
            f"The file was read as one column, {frame.columns[0][:60]!r}. If it has more, give the character "
            "that separates them with --separator, or the word space."
        )
    return labelled(frame, target, keeps_unlabelled)


def labelled(frame: pd.DataFrame, target: str, keeps_unlabelled: bool = False) -> tuple[pd.DataFrame, str]:
    """The rows with their labels typed, and the target's name as the file spells it."""
    from autoimb.data.labels import MAX_SPELLINGS  # Imports scikit-learn, which `predict` does without.

    name = frame.columns[find_column(target, column_names(frame.columns), "target")]
    codes, distinct = factorize(frame[name])
    if len(distinct) > MAX_SPELLINGS:
        return frame, name
    labels = _typed(distinct)
    is_kept = np.array([label is not None for label in labels] + [False])[codes] | keeps_unlabelled
    _report_unlabelled(int((~is_kept).sum()), len(frame), name)
    frame = frame.copy(deep=False) if is_kept.all() else frame[is_kept].copy(deep=False)
    frame[name] = pd.Series([*labels, None], dtype=object).take(codes[is_kept]).infer_objects().to_numpy()
    return frame, name


def read_labelled_folder(folder: str, target: str, keeps_unlabelled: bool = False) -> tuple[Any, str]:
    """The same for a folder of Parquet files, which stays on disk."""
    from autoimb.io.partitions import read_folder

    frame = read_folder(folder)
    name = frame.columns[find_column(target, column_names(frame.columns), "target")]
    if keeps_unlabelled:
        return frame, name
    counts = frame[name].isna().value_counts().compute()
    n_unlabelled = int(counts.get(True, 0))
    _report_unlabelled(n_unlabelled, int(counts.sum()), name)
    return frame.dropna(subset=[name]) if n_unlabelled else frame, name


def _report_unlabelled(n_unlabelled: int, n_rows: int, name: str) -> None:
    if n_rows and n_unlabelled == n_rows:
        raise InputError(f"The target {name!r} is empty in every row. Name the column that holds the labels.")
    if n_unlabelled:
        message = f"{n_unlabelled:,} of {n_rows:,} rows have no label in {name!r}, and are left out."
        warnings.warn(message, AutoImbWarning, stacklevel=2)


def _typed(labels: Sequence[Any]) -> list[Any]:
    """Labels as Python would hold them: truth values, numbers or text, and None where missing."""
    keys = [category_key(label) for label in labels]
    real = {key for key in keys if is_present(key)}
    if len(real) < 2:
        return [label if key else None for label, key in zip(labels, keys, strict=True)]
    spelled = [label for label, key in zip(labels, keys, strict=True) if key in real]
    if all(fold(label) in TRUTH for label in spelled):
        return [key == TRUTH["true"] if key in real else None for key in keys]
    if all(_as_number(key) is not None for key in real):
        return [_as_number(key) if key in real else None for key in keys]
    classes = {*real, *_WORDS_FOR_NOTHING, *(["na"] if are_abbreviations(spelled) else [])}
    return [label if key in classes else None for label, key in zip(labels, keys, strict=True)]


def _as_number(key: str) -> int | float | None:
    try:
        return float(key) if "." in key else int(key) if str(int(key)) == key.removeprefix("+") else None
    except ValueError:
        return None


def labelled_for(
    model: Model, source: str, dialect: Dialect, target: str | None, weight: str | None, history: str | None
) -> tuple[Any, pd.Series]:
    """A file's labelled rows as the model reads them, and their labels."""
    target = target_of(model, target)
    rows = rows_for(model, source, dialect, [weight] if weight else [])
    frame, target = labelled(with_history(model, rows, history, dialect, target), target)
    # A model of an array reads by position, and the labels must not take a place.
    return frame if model.schema.named else narrowed(model.schema, frame.drop(columns=target)), frame[target]


def target_of(model: Model, given: str | None) -> str:
    if not (target := given or model.card.target):
        raise InputError("The model's labels had no column name. Name the file's column with --target.")
    return target


def read_training(
    source: str,
    history: str | None,
    dialect: Dialect,
    target: str,
    as_written: Sequence[str],
    has_entities: bool,
) -> tuple[Any, str, pd.DataFrame | None]:
    """The rows to train on, the target's name, and any earlier rows. With entities, unlabelled rows stay."""
    if Path(source).is_dir():
        frame, target = read_labelled_folder(source, target, has_entities)
    else:
        frame, target = read_labelled(source, dialect, target, as_written, has_entities)
    kinds: dict[str, Any] = dict.fromkeys([*as_written, target], "category")
    return frame, target, read_table(history, dialect, kinds) if history else None
