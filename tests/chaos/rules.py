"""The numbers that the workers, the load and the audit agree on."""

from tests.processes.deployment import LEASE

ACCOUNTS = [f"account-{number}" for number in range(8)]
CAP = 3
DRAIN = LEASE / 2
# The true answer must be there for the last replay, so none is evicted or expires.
SETTINGS = {"lease": LEASE, "drain": DRAIN, "wait": 0.2, "max_finished": 10**7}
KEEP = 86400
OWED = ".owed"  # Ends the name of a file that is there while an answer waits for the store.
