"""Finds the blocks of an event stream (HTML, section 9.2) in pieces that are cut anywhere."""

Block = list[bytes]  # Its lines with their endings. The last is the blank one.

_BLANK = (b"\n", b"\r\n", b"\r")
_BOM = b"\xef\xbb\xbf"


class Splitter:
    """It drops only a byte order mark, and an LF whose CR has already ended a block."""

    def __init__(self) -> None:
        self.held = 0  # The size of what has come since the last block.
        self._lines: Block = []
        self._unended: list[bytes] = []
        self._is_after_cr = False
        self._is_first = True

    def split(self, piece: bytes) -> list[Block]:
        """The blocks that this piece completes."""
        if not piece:
            return []
        is_rest_of_crlf = self._is_after_cr and piece[0] == 10
        self._is_after_cr = piece[-1] == 13
        if is_rest_of_crlf:
            piece = piece[1:]
            if self._lines:
                self._lines[-1] += b"\n"
                self.held += 1
        lines = piece.splitlines(keepends=True)
        unended = lines.pop() if piece and piece[-1] not in b"\r\n" else None
        if lines and self._unended:
            lines[0], self._unended = b"".join([*self._unended, lines[0]]), []
        if lines and self._is_first:
            lines[0], self._is_first = lines[0].removeprefix(_BOM), False
        if unended:
            self._unended.append(unended)

        blocks, block = [], self._lines
        for line in lines:
            block.append(line)
            if line in _BLANK:
                blocks.append(block)
                block = []
        self._lines = block
        if not blocks:
            self.held += len(piece)
        else:
            self.held = sum(map(len, block + self._unended)) if block or unended else 0
        return blocks

    def rest(self) -> bytes:
        return b"".join(self._lines + self._unended)


def is_event(block: Block) -> bool:
    """Whether it has a field, and not only comments."""
    return block[0][0] not in b":\r\n" or any(line[0] != 58 for line in block[:-1])


def values_of(block: Block, field: bytes) -> list[bytes]:
    fields = (line.rstrip(b"\r\n").partition(b":") for line in block if line.startswith(field))
    return [value.removeprefix(b" ") for name, _, value in fields if name == field]


def id_of(block: Block) -> bytes:
    """The `Last-Event-ID` that it leads to, if it sets one."""
    ids = [value for value in values_of(block, b"id") if b"\0" not in value]
    return ids[-1].strip(b" \t") if ids else b""
