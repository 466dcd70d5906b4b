"""Every public call on every store, at two sizes: what must not grow, does not."""
