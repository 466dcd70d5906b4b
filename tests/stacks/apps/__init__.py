"""One app on each framework, with the same views.

Each view is served twice: as a job under /work, and untouched under /plain.
"""
