"""A service with a resumable route."""
