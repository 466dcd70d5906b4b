"""Resumable jobs under kills, pauses and rolling deploys, against a ledger.

The workers are on uvicorn, gunicorn and hypercorn, and a deploy replaces all three in turn. A job
may be interrupted, or repeat a step, only if a worker of its own was killed or paused.
"""
