"""Runs jobs and applies limits, on any runtime and any store. It knows nothing of HTTP."""
