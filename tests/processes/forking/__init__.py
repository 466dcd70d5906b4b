"""A service whose handlers start processes."""
