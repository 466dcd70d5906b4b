"""How an answer that grows lies in its job's `Blob.ANSWER`. This is part of the stored format.

Each full page of `PIECE_BYTES` lies where it will in the finished answer, so it is written once.
The page that is still filling lies in slots, one for each write, and each names its page. When the
page is full, its slots are emptied and name a later one. Readers learn of full pages only from
the slots, so what they can see always ends where one of the job's own pieces does.
"""

from collections.abc import Awaitable, Callable, Sequence

from longrun.core.claim import Claim
from longrun.core.outcome import HEAD_PIECE, PIECE_BYTES, Answer, Blob
from longrun.engine.feed import Feed
from longrun.runtime.base import Runtime
from longrun.stores.answers import pack_answer, unpack_answer
from longrun.stores.protocol import JobSteps

Append = Callable[[int, Sequence[bytes]], Awaitable[None]]

_FIRST_SLOT = HEAD_PIECE + 1
_NAME_BYTES = 4
_PAGES_PER_TRIP = 2
_FEW_SLOTS, _MANY_SLOTS = 8, 512


async def read_head(store: JobSteps, runtime: Runtime, claim: Claim) -> Answer | None:
    for head in await store.read_blob(runtime, claim, Blob.ANSWER, HEAD_PIECE, 1):
        return unpack_answer(head)
    return None


async def read_so_far(store: JobSteps, runtime: Runtime, claim: Claim) -> Answer | None:
    """What a job's answer had grown to, if it had begun, when its process died."""
    if (head := await read_head(store, runtime, claim)) is None:
        return None
    feed, pages = Feed(head), PageReader(store, runtime, claim, 0)
    while not pages.has_caught_up:
        feed.add(await pages.read())
        await feed.make_room(runtime)
    return feed.answer()


class PageWriter:
    """Any of its writes may fail, or land late, and be made again."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self.has_head = False
        self.full_pages = 0
        self.size = 0  # What readers can see.
        self._slots = 0
        self._aim = 0  # A second try writes what the first did, which a reader may have seen.

    async def write(self, runtime: Runtime, append: Append) -> None:
        feed = self._feed
        if self._aim == self.size:
            self._aim = feed.size
        if not self.has_head:
            await append(HEAD_PIECE, [pack_answer(feed.head)])
            self.has_head = True
        if self._aim == self.size:
            return
        page = self._aim // PIECE_BYTES
        while self.full_pages < page:
            numbers = range(self.full_pages, min(page, self.full_pages + _PAGES_PER_TRIP))
            spans = [(it * PIECE_BYTES, (it + 1) * PIECE_BYTES) for it in numbers]
            await append(numbers.start, [await feed.read(runtime, *span) for span in spans])
            self.full_pages = numbers.stop

        name = page.to_bytes(_NAME_BYTES)
        new = await feed.read(runtime, max(self.size, page * PIECE_BYTES), self._aim)
        if page == self.size // PIECE_BYTES:
            await append(_FIRST_SLOT + self._slots, [name + new])
            self._slots += 1
        else:
            slots = [name + new] + [name] * self._slots  # And the next, where readers wait.
            for at in range(0, len(slots), _MANY_SLOTS):
                await append(_FIRST_SLOT + at, slots[at : at + _MANY_SLOTS])
            self._slots = 1 if new else 0
        self.size = self._aim


class PageReader:
    def __init__(self, store: JobSteps, runtime: Runtime, claim: Claim, offset: int) -> None:
        self._store = store
        self._runtime = runtime
        self._claim = claim
        self.offset = offset
        self.has_caught_up = False
        self._full_pages = 0
        self._slot = 0
        self._slot_begins = offset - offset % PIECE_BYTES
        self._most = _FEW_SLOTS

    async def read(self) -> bytes:
        """What follows `offset`, from one trip. There may be more until it `has_caught_up`."""
        page, skipped = divmod(self.offset, PIECE_BYTES)
        if page < self._full_pages:
            found = await self._get(page, 1)
            self.has_caught_up = not found
            piece = b"".join(found)[skipped:]
            if found:
                self._slot, self._slot_begins = 0, (page + 1) * PIECE_BYTES
        else:
            piece = await self._read_slots(page)
        self.offset += len(piece)
        return piece

    async def _read_slots(self, page: int) -> bytes:
        found = []
        for slot in await self._get(_FIRST_SLOT + self._slot, self._most):
            named = int.from_bytes(slot[:_NAME_BYTES])
            self._full_pages = max(self._full_pages, named)
            if named != page or len(slot) == _NAME_BYTES:
                break
            found.append(slot[_NAME_BYTES:])
        has_more = len(found) == self._most
        self.has_caught_up = not has_more and page >= self._full_pages
        self._most = _MANY_SLOTS if has_more else _FEW_SLOTS
        joined, skipped = b"".join(found), self.offset - self._slot_begins
        self._slot += len(found)
        self._slot_begins += len(joined)
        return joined[skipped:]

    def _get(self, number: int, most: int) -> Awaitable[list[bytes]]:
        return self._store.read_blob(self._runtime, self._claim, Blob.ANSWER, number, most)
