"""The HTTP contract. The modules here hold on any stack; see `harness`."""
