"""asgiref keeps a request's threads in context variables, and they end with the request."""

import sys
from contextvars import Context, copy_context


def job_context() -> Context | None:
    """The context for a job that starts now, or `None` if a plain copy will do."""
    sync = sys.modules.get("asgiref.sync")
    if sync is None:
        return None
    # These three are undocumented. `ThreadSensitiveContext` would join the request's own.
    waiting_threads = sync.AsyncToSync.executors
    own_thread = sync.SyncToAsync.thread_sensitive_context
    holds_shared_thread = sync.SyncToAsync.deadlock_context
    if not (
        getattr(waiting_threads, "current", None)
        or own_thread.get(None)
        or holds_shared_thread.get(False)
    ):
        return None
    context = copy_context()
    context.run(setattr, waiting_threads, "current", None)
    context.run(own_thread.set, sync.ThreadSensitiveContext())
    context.run(holds_shared_thread.set, False)
    return context
