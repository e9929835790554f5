"""The numbers that a date offers a model.

They take only arithmetic and `floor`, so the same lines serve one value, an array and an ONNX graph.
"""

from collections.abc import Callable, Sequence
from typing import Any

SECONDS_PER_DAY = 86_400
#: The seconds after which each part comes round again. The other part is "time", the position in time.
CYCLES = {
    "hour": SECONDS_PER_DAY,
    "weekday": 7 * SECONDS_PER_DAY,
    "day of month": 31 * SECONDS_PER_DAY,
    "month": 365 * SECONDS_PER_DAY,
}
#: 1 January 1970 was a Thursday, and Monday counts as 0.
_EPOCH_WEEKDAY = 3
#: The days from 1 March of the year 0 to 1970, and in 400 years.
_EPOCH_DAY, _ERA_DAYS = 719_468, 146_097


def date_parts(seconds: Any, names: Sequence[str], floor: Callable[[Any], Any]) -> list[Any]:
    """The named parts of a clock's seconds since 1970."""
    days = floor(seconds / SECONDS_PER_DAY)
    parts = {
        "time": seconds,
        "hour": floor((seconds - days * SECONDS_PER_DAY) / 3600),
        "weekday": days + _EPOCH_WEEKDAY - floor((days + _EPOCH_WEEKDAY) / 7) * 7,
    }
    if "day of month" in names or "month" in names:
        parts["month"], parts["day of month"] = _month_and_day(days + _EPOCH_DAY, floor)
    return [parts[name] for name in names]


def _month_and_day(days: Any, floor: Callable[[Any], Any]) -> tuple[Any, Any]:
    """Hinnant's civil_from_days. Its years start in March, so that a leap day is the last."""
    of_era = days - floor(days / _ERA_DAYS) * _ERA_DAYS
    leap_days = floor(of_era / 1460) - floor(of_era / 36_524) + floor(of_era / (_ERA_DAYS - 1))
    year = floor((of_era - leap_days) / 365)
    of_year = of_era - (year * 365 + floor(year / 4) - floor(year / 100))
    since_march = floor((of_year * 5 + 2) / 153)
    month = since_march + 3 - floor((since_march + 2) / 12) * 12
    return month, of_year - floor((since_march * 153 + 2) / 5) + 1
