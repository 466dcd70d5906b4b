"""The manual's state diagram is drawn from the state machine's table."""

from longrun.core.job_state import TRANSITIONS
from tests.support.processes import PROJECT_ROOT


def diagram():
    arrows = [
        f"    {state} --> {following}: {cause}\n"
        for state, moves in TRANSITIONS.items()
        for following, cause in moves.items()
    ]
    return f"```mermaid\nstateDiagram-v2\n    [*] --> running: claimed\n{''.join(arrows)}```"


def test_the_diagram_matches_the_table():
    page = (PROJECT_ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    assert diagram() in page, f"put this in docs/architecture.md:\n{diagram()}"
