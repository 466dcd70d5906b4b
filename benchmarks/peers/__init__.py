"""longrun beside the libraries that each do one part of its work, in one process."""
