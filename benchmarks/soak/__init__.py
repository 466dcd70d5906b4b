"""The long runs: under steady load, nothing keeps growing."""
