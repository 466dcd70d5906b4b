"""longrun beside its peers and against its targets. See README.md in this folder."""
