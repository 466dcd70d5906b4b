"""Resumable jobs under kills, pauses and rolling deploys, against a ledger."""
