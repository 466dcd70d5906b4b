"""The whole thing over sockets, under load from wrk."""
