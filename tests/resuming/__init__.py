"""Jobs that outlive their worker, in one process."""
