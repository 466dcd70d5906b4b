"""Keyed requests to four workers that are killed, paused and redeployed meanwhile.

Three run on uvicorn and one on gunicorn. The store's server crashes too, or fails over: PostgreSQL
to a synchronous standby; Redis to a replica that lags, and half the time from a primary that is
still alive. At the end, every key that started is sent once more. The seed fixes the order of
requests and of faults, but not their timing. A violation makes the exit status 1.
"""
