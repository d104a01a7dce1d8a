"""Samples as Prometheus text.

It is written here because prometheus_client takes over ten times as long, which for a large file is most of a second.
"""

import asyncio
from functools import lru_cache
from itertools import accumulate

from gateway.telemetry.catalog import BUCKETS, BY_NAME, Histogram, Metric
from gateway.telemetry.encodable import valid_text
from gateway.telemetry.samples import Sample, Series

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SERIES_PER_TURN = 1000  # after this many, a scrape lets requests run

_BOUNDS = [*(str(float(bound)) for bound in BUCKETS), "+Inf"]
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "%": "%%"})


class Exposition:
    """Keeps each series' text as a template, so that a scrape only fills in the numbers."""

    def __init__(self) -> None:
        self._templates: dict[Series, bytes] = {}

    async def render(self, samples: list[Sample]) -> bytes:
        families = {name: [_heading(metric)] for name, metric in BY_NAME.items()}
        templates = {}
        for position, sample in enumerate(samples, 1):
            series = sample.series
            template = self._templates.get(series) or _template(series)
            templates[series] = template
            if sample.buckets:
                text = template % (*accumulate(sample.buckets), sum(sample.buckets), sample.value)
            else:
                text = template % sample.value
            families[series.metric_name].append(text)
            if position % SERIES_PER_TURN == 0:
                await asyncio.sleep(0)
        self._templates = templates
        return b"".join([text for family in families.values() for text in family])


def _heading(metric: Metric) -> bytes:
    name = metric.exposed_name
    return f"# HELP {name} {metric.summary}\n# TYPE {name} {metric.kind}\n".encode()


def _template(series: Series) -> bytes:
    metric = BY_NAME[series.metric_name]
    name = metric.exposed_name
    pairs = zip(metric.labels, series.label_values, strict=True)
    labels = ",".join([f'{label}="{_escaped(value)}"' for label, value in pairs])
    braced = f"{{{labels}}}" if labels else ""
    if not isinstance(metric, Histogram):
        return f"{name}{braced} %r\n".encode()
    before_bound = f"{labels}," if labels else ""
    buckets = "".join([f'{name}_bucket{{{before_bound}le="{bound}"}} %d\n' for bound in _BOUNDS])
    return f"{buckets}{name}_count{braced} %d\n{name}_sum{braced} %r\n".encode()


@lru_cache(maxsize=8192)
def _escaped(label_value: str) -> str:
    return valid_text(label_value).translate(_ESCAPES)
