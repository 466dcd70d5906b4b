"""The least that any design with longrun's promises could do, each in a straight line."""
