"""What handlers really did, kept apart from the store under test."""

import os
from pathlib import Path


class Ledger:
    """Lines of words. Each is one appending write, so processes never mix or tear them."""

    def __init__(self, folder):
        self._path = Path(folder, "ledger")

    def write(self, *words):
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, f"{' '.join(map(str, words))}\n".encode())
        finally:
            os.close(descriptor)

    def lines(self):
        text = self._path.read_text() if self._path.exists() else ""
        return [line.split() for line in text.splitlines()]

    def count(self, *first_words):
        return sum(tuple(line[: len(first_words)]) == first_words for line in self.lines())
