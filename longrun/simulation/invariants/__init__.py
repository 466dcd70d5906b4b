"""longrun's promises. Each is checked at every step that could break it, from that step alone."""

from longrun import Longrun
from longrun.simulation.invariants.buckets import Buckets
from longrun.simulation.invariants.caps import Caps
from longrun.simulation.invariants.deadlines import Deadlines
from longrun.simulation.invariants.endings import Endings
from longrun.simulation.invariants.expiry import Expiry
from longrun.simulation.invariants.kept import KeptAnswers
from longrun.simulation.invariants.keys import Keys
from longrun.simulation.invariants.steps import Steps
from longrun.simulation.ledger import Ledger


class Invariants:
    def __init__(self, ledger: Ledger, policy: Longrun) -> None:
        self.keys = Keys(ledger)
        self.caps = Caps(ledger)
        self.buckets = Buckets(ledger)
        self.deadlines = Deadlines(ledger, policy.deadline)
        self.kept = KeptAnswers(ledger)
        self.expiry = Expiry(ledger, self.kept)
        self.steps = Steps(ledger)
        self.endings = Endings(ledger)
