"""The apps, queues and callers that rows share."""
