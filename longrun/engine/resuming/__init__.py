"""Jobs that outlive their worker: steps, the hand-over, the take-over and `on_end`."""
