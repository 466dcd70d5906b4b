"""Each framework's quirks, in a module of its own."""
