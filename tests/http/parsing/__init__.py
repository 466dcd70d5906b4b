"""Properties of all that longrun parses."""
