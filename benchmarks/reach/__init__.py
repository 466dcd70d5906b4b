"""The targets that name no peer: overheads, crowds, memory and the simulation."""
