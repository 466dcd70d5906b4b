"""Keyed requests to four workers that are killed, paused and redeployed meanwhile."""
