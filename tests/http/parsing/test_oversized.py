import subprocess
import sys

from tests.support.processes import PROJECT_ROOT


def test_oversized_input_is_handled_within_caps_on_memory_and_time():
    command = [sys.executable, "-m", "tests.http.parsing.oversized"]
    run = subprocess.run(command, cwd=PROJECT_ROOT, capture_output=True, text=True, timeout=110)
    assert run.returncode == 0, run.stderr[-2000:]
