"""Calendar days, weeks and months, in UTC. A week begins on Monday."""

from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import Literal

Per = Literal["day", "week", "month"]


def day_of(wall: float) -> date:
    return datetime.fromtimestamp(wall, UTC).date()


def days_between(first: date, last: date) -> tuple[date, ...]:
    return tuple(first + timedelta(offset) for offset in range((last - first).days + 1))


@lru_cache(maxsize=8)
def period_around(day: date, per: Per) -> tuple[date, ...]:
    if per == "week":
        monday = day - timedelta(day.weekday())
        return days_between(monday, monday + timedelta(6))
    if per == "month":
        _, length = monthrange(day.year, day.month)
        return days_between(day.replace(day=1), day.replace(day=length))
    return (day,)


def end_of(day: date) -> float:
    return datetime.combine(day + timedelta(1), time(), UTC).timestamp()
