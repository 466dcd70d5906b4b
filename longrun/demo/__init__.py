"""A lead-export API in small, built on longrun's public names. Start at `policy.py`."""
