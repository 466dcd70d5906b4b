"""Metrics, traces and logs, from real requests."""

import logging
import socket
import subprocess
import sys
import time

import pytest
from fastapi import FastAPI, Response
from fastapi.testclient import TestClient
from flask import Flask
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode
from prometheus_client import CollectorRegistry

from longrun import (
    Jobs,
    Kind,
    Limit,
    Longrun,
    Route,
    asgi,
    bearer_token,
    current_job,
    progress,
    wsgi,
)
from longrun.events import StoreFailed
from longrun.otel import OpenTelemetry
from longrun.prometheus import PrometheusMetrics
from longrun.testing import VirtualClock
from tests.support.processes import eventually

TOKEN = "secret-token-1"
SIGNED_IN = {"Authorization": f"Bearer {TOKEN}"}
TRACE_ID, PARENT_ID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def service(store="memory://", **settings):
    settings.setdefault("identify", bearer_token({TOKEN: "acme"}))
    return Longrun(store, routes=[Route("POST /work/{how}", Kind("work"))], **settings)


def client_for(lr, during=lambda: None):
    app = FastAPI()

    @app.post("/work/{how}")
    def work(how: str):
        during()
        if how == "crash":
            raise RuntimeError("the disk is full")
        return Response("done", 400 if how == "refuse" else 200)

    app.add_middleware(asgi.LongrunMiddleware, longrun=lr)
    return TestClient(app, headers=SIGNED_IN)


def cause_every_event(hook, during):
    clock = VirtualClock()
    limits = [Limit("4/day", name="daily")]
    lr = service(on_event=hook, limits=limits, max_finished=1, clock=clock)
    with client_for(lr, lambda: (during(), clock.advance(2))) as client:
        for _ in range(2):
            client.post("/work/well", headers={"Idempotency-Key": "order-0001"})
        for how in ("refuse", "crash", "well"):
            client.post(f"/work/{how}")
    hook(StoreFailed("connection refused"))


def test_prometheus_counts_what_happened():
    registry, running = CollectorRegistry(), []
    gauge = ("longrun_jobs_running", {"kind": "work"})
    cause_every_event(
        PrometheusMetrics(registry), lambda: running.append(registry.get_sample_value(*gauge))
    )
    samples = {
        (it.name.removeprefix("longrun_"), *it.labels.values()): it.value
        for metric in registry.collect()
        for it in metric.samples
        if not it.name.endswith(("_created", "_bucket"))
    }
    assert running == [1, 1, 1]
    assert samples == {
        ("jobs_total", "work", "completed"): 1,
        ("jobs_total", "work", "failed"): 1,
        ("jobs_total", "work", "crashed"): 1,
        ("jobs_running", "work"): 0,
        ("job_duration_seconds_count", "work"): 3,
        ("job_duration_seconds_sum", "work"): 6,
        ("repeats_total", "work"): 1,
        ("refusals_total", "rate_limit", "daily"): 1,
        ("evictions_total",): 2,
        ("store_errors_total",): 1,
    }


def test_opentelemetry_counts_what_happened():
    reader = InMemoryMetricReader()
    cause_every_event(OpenTelemetry(meter_provider=MeterProvider([reader])), lambda: None)
    (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
    points = {
        (metric.name, *it.attributes.values()): it.sum if hasattr(it, "sum") else it.value
        for metric in scope.metrics
        for it in metric.data.data_points
    }
    assert points == {
        ("longrun.jobs", "work", "completed"): 1,
        ("longrun.jobs", "work", "failed"): 1,
        ("longrun.jobs", "work", "crashed"): 1,
        ("longrun.jobs.running", "work"): 0,
        ("longrun.job.duration", "work"): 6,
        ("longrun.repeats", "work"): 1,
        ("longrun.refusals", "rate_limit", "daily"): 1,
        ("longrun.evictions",): 2,
        ("longrun.store.errors",): 1,
    }


def test_a_job_that_moves_to_another_worker_ends_once(tmp_path):
    registry, reader, kind = CollectorRegistry(), InMemoryMetricReader(), Kind("w", resumable=True)
    hooks = PrometheusMetrics(registry), OpenTelemetry(meter_provider=MeterProvider([reader]))

    def work():
        while current_job().attempt == 1:
            progress(0)
            time.sleep(0.005)

    def worker():
        store, resume = f"sqlite:///{tmp_path}/jobs.db", {kind: work}
        return Jobs(store, resume=resume, drain=0.01, on_event=lambda e: [it(e) for it in hooks])

    with worker() as first:
        job = first.run(kind, work, wait=0)
    with worker() as second:
        assert second.get(job.id, wait=10).status == "completed"

    assert registry.get_sample_value("longrun_job_duration_seconds_count", {"kind": "w"}) == 1
    assert registry.get_sample_value("longrun_jobs_running", {"kind": "w"}) == 0
    [ended] = (it for it in registry.collect() if it.name == "longrun_jobs")
    assert {it.labels["outcome"] for it in ended.samples} == {"completed"}
    metrics = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    [[point]] = (it.data.data_points for it in metrics if it.name == "longrun.jobs")
    assert (point.attributes["longrun.outcome"], point.value) == ("completed", 1)


def test_an_unreachable_store_is_counted_and_logged_without_its_password(caplog):
    registry = CollectorRegistry()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"redis://:hunter2@127.0.0.1:{deaf.getsockname()[1]}"
        with client_for(service(url, on_event=PrometheusMetrics(registry))) as client:
            assert client.post("/work/well").status_code == 503
    assert registry.get_sample_value("longrun_store_errors_total") >= 1
    assert "store is unavailable" in caplog.text and "hunter2" not in caplog.text


class Tracing:
    def __init__(self):
        self._exporter, provider = InMemorySpanExporter(), TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.tracer = provider.get_tracer("app")
        self.longrun = service(on_event=OpenTelemetry(tracer_provider=provider))

    def query(self):
        self.tracer.start_span("query").end()

    def spans(self, count):
        eventually(lambda: len(self._exporter.get_finished_spans()) == count)
        return sorted(self._exporter.get_finished_spans(), key=lambda span: span.start_time)


def flask_client(lr, during):
    app = Flask(__name__)
    app.post("/work/<how>")(lambda how: during() or "done")
    app.wsgi_app = wsgi.LongrunMiddleware(app.wsgi_app, lr)
    return app.test_client()


@pytest.mark.parametrize("make_client", [client_for, flask_client])
def test_a_jobs_span_continues_the_callers_trace_and_holds_the_handlers(make_client):
    tracing = Tracing()
    client = make_client(tracing.longrun, tracing.query)
    traced = {**SIGNED_IN, "traceparent": f"00-{TRACE_ID}-{PARENT_ID}-01"}
    answer = client.post("/work/well", headers=traced)
    client.post("/work/well", headers={**SIGNED_IN, "traceparent": "nonsense"})
    job, query, next_job, _ = tracing.spans(4)
    assert (job.context.trace_id, job.parent.span_id) == (int(TRACE_ID, 16), int(PARENT_ID, 16))
    assert query.parent.span_id == job.context.span_id
    assert job.attributes == {
        "longrun.kind": "work",
        "longrun.job_id": answer.headers["X-Job-Id"],
        "longrun.outcome": "completed",
    }
    assert next_job.parent is None


def test_the_servers_own_span_is_the_nearer_parent():
    tracing = Tracing()
    client = flask_client(tracing.longrun, lambda: 1 / 0)
    traced = {**SIGNED_IN, "traceparent": f"00-{TRACE_ID}-{PARENT_ID}-01"}
    with tracing.tracer.start_as_current_span("request"):
        client.post("/work/well", headers=traced)
    request, job = tracing.spans(2)
    assert job.parent.span_id == request.context.span_id
    assert job.status.status_code is StatusCode.ERROR


def test_a_hook_that_raises_harms_no_job(caplog):
    with client_for(service(on_event=lambda event: 1 / 0)) as client:
        answer = client.post("/work/well")
        assert client.get(f"/jobs/{answer.headers['X-Job-Id']}").text == answer.text == "done"
    assert "JobStarted" in caplog.text and "JobEnded" in caplog.text


def test_a_crash_is_logged_with_its_job_id_and_no_credential(caplog):
    events = []
    with caplog.at_level(logging.DEBUG), client_for(service(on_event=events.append)) as client:
        answer = client.post("/work/crash")
    (record,) = [it for it in caplog.records if it.name == "longrun" and it.exc_info]
    assert record.job_id == answer.headers["X-Job-Id"] and record.job_id in record.message
    assert "the disk is full" in caplog.text and "the disk is full" not in answer.text
    assert events and TOKEN not in caplog.text + repr(events)


def test_a_failed_lookup_is_logged_without_the_credential_that_it_quotes(caplog):
    with client_for(service(identify=bearer_token(lambda token: {}[token]))) as client:
        assert client.post("/work/well").status_code == 503
    assert "KeyError" in caplog.text and TOKEN not in caplog.text


@pytest.mark.parametrize(
    ("extra", "library"),
    [("mcp", "mcp"), ("prometheus", "prometheus_client"), ("otel", "opentelemetry")],
)
def test_a_missing_extra_is_named(extra, library):
    code = f"import sys; sys.modules['{library}'] = None; import longrun.{extra}"
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f"needs longrun's '{extra}' extra" in ran.stderr
