"""Prometheus metrics: `Longrun(..., on_event=PrometheusMetrics())`."""

from longrun import Status, events
from longrun.core.errors import MissingExtra

try:
    from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram
except ImportError as error:
    raise MissingExtra("longrun.prometheus", "prometheus") from error

__all__ = ["PrometheusMetrics"]

_SECONDS = (0.01, 0.1, 0.5, 1, 5, 15, 30, 60, 120, 300, 900, 3600)


class PrometheusMetrics:
    """An `on_event` hook. Every label's values come from the settings, never from a caller.

    Args:
        registry: Where the metrics go. It takes one `PrometheusMetrics` for each `prefix`.
        prefix: Starts each metric's name.
    """

    def __init__(self, registry: CollectorRegistry = REGISTRY, *, prefix: str = "longrun") -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, prefix, registry=registry)

        self._ended = counter("jobs", "Jobs that have ended.", "kind", "outcome")
        self._running = Gauge(
            "jobs_running",
            "Jobs that run now.",
            ["kind"],
            prefix,
            registry=registry,
            multiprocess_mode="livesum",
        )
        self._duration = Histogram(
            "job_duration_seconds",
            "How long jobs ran.",
            ["kind"],
            prefix,
            registry=registry,
            buckets=_SECONDS,
        )
        self._repeats = counter("repeats", "Requests that joined or replayed a job.", "kind")
        self._refusals = counter("refusals", "Requests turned away.", "reason", "name")
        self._evictions = counter("evictions", "Answers dropped early to make room.")
        self._store_errors = counter("store_errors", "Steps that could not reach the store.")

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.JobStarted():
                self._running.labels(event.kind).inc()
            case events.JobEnded():
                self._running.labels(event.kind).dec()
                if event.status is not Status.RUNNING:  # Or the next worker will count it.
                    self._ended.labels(event.kind, event.outcome.value).inc()
                    self._duration.labels(event.kind).observe(event.seconds)
            case events.JobRepeated():
                self._repeats.labels(event.kind).inc()
            case events.Refused():
                self._refusals.labels(event.reason, event.name).inc()
            case events.AnswersEvicted():
                self._evictions.inc(event.count)
            case events.StoreFailed():
                self._store_errors.inc()
