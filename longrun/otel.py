"""OpenTelemetry spans and metrics: `Longrun(..., on_event=OpenTelemetry())`."""

from longrun import events
from longrun.core.errors import MissingExtra
from longrun.core.job_state import Status

try:
    from opentelemetry import context, metrics, propagate, trace
except ImportError as error:
    raise MissingExtra("longrun.otel", "otel") from error

__all__ = ["OpenTelemetry"]

_SECONDS = (0.01, 0.1, 0.5, 1, 5, 15, 30, 60, 120, 300, 900, 3600)


class OpenTelemetry:
    """An `on_event` hook that gives each job a span in its request's trace, and keeps metrics.

    By default it uses the global providers.
    """

    def __init__(
        self,
        *,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
    ) -> None:
        self._tracer = trace.get_tracer("longrun", tracer_provider=tracer_provider)
        self._spans: dict[str, trace.Span] = {}
        meter = metrics.get_meter("longrun", meter_provider=meter_provider)
        counter = meter.create_counter
        self._ended = counter("longrun.jobs", "{job}", "Jobs that have ended.")
        self._running = meter.create_up_down_counter(
            "longrun.jobs.running", "{job}", "Jobs that run now."
        )
        self._duration = meter.create_histogram(
            "longrun.job.duration",
            "s",
            "How long jobs ran.",
            explicit_bucket_boundaries_advisory=_SECONDS,
        )
        self._repeats = counter("longrun.repeats", "{request}", "Joins and replays.")
        self._refusals = counter("longrun.refusals", "{request}", "Requests turned away.")
        self._evictions = counter("longrun.evictions", "{answer}", "Answers dropped early.")
        self._store_errors = counter("longrun.store.errors", "{error}", "Failed store steps.")

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.JobStarted():
                self._start(event)
            case events.JobEnded():
                self._end(event)
            case events.JobRepeated():
                self._repeats.add(1, {"longrun.kind": event.kind})
            case events.Refused():
                self._refusals.add(1, {"longrun.reason": event.reason, "longrun.name": event.name})
            case events.AnswersEvicted():
                self._evictions.add(event.count)
            case events.StoreFailed():
                self._store_errors.add(1)

    def _start(self, job: events.JobStarted) -> None:
        kind = {"longrun.kind": job.kind}
        self._running.add(1, kind)
        parent = context.get_current()
        # An instrumented server has a span for the request, which is nearer than the caller's.
        if not trace.get_current_span(parent).get_span_context().is_valid:
            parent = propagate.extract(job.trace, parent)
        span = self._spans[job.job_id] = self._tracer.start_span(
            f"job {job.kind}", parent, attributes={**kind, "longrun.job_id": job.job_id}
        )
        # Never detached: this is the job's own copy of the context, which ends with it.
        context.attach(trace.set_span_in_context(span, parent))

    def _end(self, job: events.JobEnded) -> None:
        kind, outcome = {"longrun.kind": job.kind}, {"longrun.outcome": job.outcome.value}
        self._running.add(-1, kind)
        if job.status is not Status.RUNNING:  # Or the next worker will count it.
            self._ended.add(1, kind | outcome)
            self._duration.record(job.seconds, kind)
        span = self._spans.pop(job.job_id)
        span.set_attributes(outcome)
        if job.status is Status.FAILED:
            span.set_status(trace.StatusCode.ERROR, job.outcome.value)
        span.end()
