"""The metrics' values, in a form that workers can send and the supervisor can add up.

A large priority file has tens of thousands. They hold only text and numbers, so they are kept from the garbage
collector, which would otherwise double the time of a scrape.
"""

from operator import add

from msgspec import Struct

from gateway.telemetry.catalog import Metric

LabelValues = tuple[str, ...]  # in the order of the metric's labels


class Series(Struct, frozen=True, array_like=True, gc=False, cache_hash=True):
    metric_name: str
    label_values: LabelValues = ()


class Sample(Struct, frozen=True, array_like=True, gc=False):
    series: Series
    value: float  # of a histogram, the sum of its observations
    buckets: tuple[int, ...] = ()  # of a histogram, the observations in each bucket alone

    @classmethod
    def of(cls, metric: Metric, label_values: LabelValues = (), *, value: float) -> "Sample":
        return cls(Series(metric.name, label_values), value)

    def plus(self, other: "Sample") -> "Sample":
        return Sample(self.series, self.value + other.value, tuple(map(add, self.buckets, other.buckets)))
