"""What operators are told of jobs, and what they may do to them."""
