"""The metrics' values, in a form that workers can send and the supervisor can add up."""

from operator import add

from msgspec import Struct

from gateway.telemetry.catalog import Metric

LabelValues = tuple[str, ...]  # in the order of the metric's labels


class Series(Struct, frozen=True, array_like=True):
    metric_name: str
    label_values: LabelValues = ()


class Sample(Struct, frozen=True, array_like=True):
    series: Series
    value: float  # of a histogram, the sum of its observations
    buckets: tuple[int, ...] = ()  # of a histogram, the observations in each bucket alone

    @classmethod
    def of(cls, metric: Metric, label_values: LabelValues = (), *, value: float) -> "Sample":
        return cls(Series(metric.name, label_values), value)

    def add_to(self, totals: dict[Series, "Sample"]) -> None:
        if before := totals.get(self.series):
            buckets = tuple(map(add, before.buckets, self.buckets))
            totals[self.series] = Sample(self.series, before.value + self.value, buckets)
        else:
            totals[self.series] = self
