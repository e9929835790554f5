"""One column of every kind that users have, for the tests of Python and of the command line alike."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa


def columns_of_every_kind(grade, rng):
    """By name, the kind that each should be read as, and cells that follow a `grade` from 0 to 3."""
    whole = pd.Series(grade)
    real = whole + rng.random(len(grade))
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta((real * 4e6).round(), "s")
    lengths = pd.to_timedelta((real * 1e5).round(2) - 1e5, "s")

    def of(*cells):
        return pd.Series([cells[at] for at in grade])

    letters = of("a", "b", "c", "d")
    kinds = {
        "number": {
            "int": whole,
            "nullable int": whole.astype("Int64"),
            "float32": real.astype("float32"),
            "nullable float32": real.astype("Float32"),
            "arrow float": real.astype("float32[pyarrow]"),
            "sparse": whole.astype(pd.SparseDtype(float, 0)),
            "bool": whole > 2,
            "nullable bool": (whole > 2).astype("boolean"),
            "arrow bool": (whole > 2).astype("bool[pyarrow]"),
            "object bool": (whole > 2).astype(object),
            "decimal": of(*map(Decimal, ["0", "0.25", "0.50", "0.75"])),
            "numbers as text": real.astype(str),
            "money": real.map(lambda value: f"${1000 * value:,.2f}"),
            "infinite": of(-np.inf, 0, 1, np.inf),
        },
        "category": {
            "object": letters.astype(object),
            "string": letters.astype("string"),
            "arrow string": letters.astype(pd.ArrowDtype(pa.string())),
            "categorical": letters.astype("category"),
            "numbered": whole.astype("category"),
            "fractions": (whole / 10).astype("category"),
            "categorical bool": (whole > 2).astype("category"),
            "bands": pd.cut(real, 4),
            "postcode": of("01234", "04109", "20095", "80331"),
            "country": of("DE", "FR", "ZA", "NA"),
            "long code": whole + 2**60,
            "mixed": of(1, "a", True, 2.5),
            "lists": of([], [1], None, [1, 2]),
            "bytes": of(b"a", b"b", b"c", b"\xff"),
        },
        "date": {
            "date": dates,
            "zoned": dates.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin"),
            "arrow date": dates.dt.date.astype("date32[pyarrow]"),
            "date objects": dates.dt.date,
            "day first": dates.dt.strftime("%d/%m/%Y"),
            "month": dates.dt.to_period("M"),
        },
        "duration": {
            "duration": lengths,
            "days": pd.to_timedelta(whole, "D"),
            "arrow duration": lengths.astype("timedelta64[us]").astype("duration[us][pyarrow]"),
            "duration objects": of(*(datetime.timedelta(hours=20 * n) for n in range(-1, 3))).astype(object),
            "time of day": (pd.Timestamp(0) + pd.to_timedelta((real * 2e4).round(), "s")).dt.time,
        },
        "text": {
            "prose": of("fine", "good", "okay", "stolen") + [f', said "caller"\n{n}' for n in whole.index],
            "chinese": of("好", "佳", "可", "盗")
            + ["".join(map(chr, rng.integers(0x6000, 0x6010, 8))) for _ in grade],
        },
    }
    return {name: (kind, cells) for kind, group in kinds.items() for name, cells in group.items()}


GRADE = np.random.default_rng(0).integers(0, 4, 160)
EVERY_KIND = columns_of_every_kind(GRADE, np.random.default_rng(1))


def table_of_every_kind():
    """All those columns, each with some cells missing, and labels that they explain in part."""
    rng = np.random.default_rng(2)
    X = pd.DataFrame(
        {name: cells.mask(rng.random(len(cells)) < 0.1) for name, (_, cells) in EVERY_KIND.items()}
    )
    X["long code"] = EVERY_KIND["long code"][1]
    return X, pd.Series(GRADE + rng.normal(size=len(GRADE)) > 3, name="label")
