"""Faults, played on real servers and stores."""
