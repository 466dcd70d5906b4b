"""Jobs and limits for code that has no HTTP request."""
