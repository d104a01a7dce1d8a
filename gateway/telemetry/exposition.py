"""Samples as Prometheus text, which prometheus-client renders."""

import asyncio
from itertools import accumulate

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from gateway.telemetry.catalog import BUCKETS, BY_NAME
from gateway.telemetry.encodable import valid_text
from gateway.telemetry.samples import Sample

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_BOUNDS = [*(str(float(bound)) for bound in BUCKETS), "+Inf"]


class _Samples(Collector):
    def __init__(self, samples: list[Sample]) -> None:
        self._samples = samples

    def collect(self) -> list[Metric]:
        families = {
            name: one.family(f"gateway_{name}", one.summary, labels=one.labels) for name, one in BY_NAME.items()
        }
        for sample in self._samples:
            family = families[sample.series.metric_name]
            labels = [valid_text(value) for value in sample.series.label_values]
            if isinstance(family, HistogramMetricFamily):
                family.add_metric(labels, list(zip(_BOUNDS, accumulate(sample.buckets), strict=True)), sample.value)
            else:
                family.add_metric(labels, sample.value)
        return list(families.values())


async def render(samples: list[Sample]) -> bytes:
    """In a thread, since a large priority file has tens of thousands of samples."""
    registry = CollectorRegistry()
    registry.register(_Samples(samples))
    return await asyncio.to_thread(generate_latest, registry)
