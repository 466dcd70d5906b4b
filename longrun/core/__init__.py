"""The rules, free of I/O, clocks and threads: `now` is always an argument."""
