"""A stream and a store that fails, forgets or is slow."""

import random
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longrun.core.errors import StoreUnavailable
from longrun.core.outcome import Answer
from longrun.engine import pages
from longrun.engine.feed import Feed
from longrun.runtime.threads import THREADS, run_blocking
from tests.http.harness import KEY
from tests.processes.redis_proxy import RedisProxy
from tests.streams.stacks import SSE
from tests.streams.test_rules import A, B, C
from tests.support.processes import eventually


@pytest.fixture
def store_url(redis_url):
    return redis_url


class Pieces(dict):
    async def read_blob(self, runtime, claim, blob, offset, most):
        found = []
        while len(found) < most and offset + len(found) in self:
            found.append(self[offset + len(found)])
        return found


@settings(max_examples=300)
@given(st.lists(st.integers(0, 40), max_size=40), st.integers())
def test_readers_get_every_byte_and_pause_only_between_pieces(sizes, seed):
    """Writes fail before and after they land, and readers come at any time, to any offset."""
    chance, feed, store = random.Random(seed), Feed(Answer(200, [], b"")), Pieces()
    writer, whole, ends, readers = pages.PageWriter(feed), b"", {0}, []

    def read_all():
        for start, reader, seen in readers:
            reader.has_caught_up = False
            while not reader.has_caught_up:
                seen += run_blocking(reader.read())
            assert seen == whole[start : start + len(seen)]
            assert not seen or start + len(seen) in ends

    async def append(number, pieces):
        fails = chance.random() < failing
        if not fails or chance.random() < 0.5:
            store.update(enumerate(pieces, number))
        if chance.random() < 0.3:
            read_all()
        if fails:
            raise StoreUnavailable

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pages, "PIECE_BYTES", 16)
        patch.setattr(pages, "_FEW_SLOTS", 1)
        patch.setattr(pages, "_MANY_SLOTS", 2)
        failing = 0.2
        for size in sizes:
            feed.add(piece := chance.randbytes(size if size > 25 else size // 5))
            whole += piece
            ends.add(len(whole))
            start = chance.randint(0, len(whole))
            readers.append((start, pages.PageReader(store, THREADS, None, start), bytearray()))
            with suppress(StoreUnavailable):
                run_blocking(writer.write(THREADS, append))
        failing = 0
        for _ in range(2):
            run_blocking(writer.write(THREADS, append))
        read_all()
    assert all(seen == whole[start:] for start, _, seen in readers)


def test_readers_wait_out_an_outage(serve, script, redis_server, cleanup):
    proxy = cleanup.enter_context(RedisProxy(redis_server.port))
    here, there = serve(store=proxy.url), serve(store=proxy.url)
    first = here.open(key=KEY).begun()
    other = there.open(key=KEY)
    script.send(A)
    other.events(1)
    proxy.refuse()
    script.send(B)
    first.events(2)
    proxy.heal()
    script.send(C)
    assert other.events(3) == first.events(3)


def test_a_store_that_has_lost_the_job_gets_the_stream_again(serve, script, redis_server):
    here, there = serve(lease=0.4), serve()
    first = here.open(key=KEY).begun()
    script.send(A)
    there.open(key=KEY).events(1)
    redis_server.admin("FLUSHALL")
    script.send(B)
    eventually(lambda: there.poll(first.job_id).ended().status == 202)
    assert there.poll(first.job_id, accept=SSE).events(2) == first.events(2)


def test_one_write_serves_many_pieces(here, there, script, redis_server):
    script.send(*[A] * 2000)
    here.open(key=KEY).begun()
    there.open(key=KEY).events(2000)
    [pieces] = redis_server.admin("KEYS", "*:chunks:*")
    assert redis_server.admin("HLEN", pieces) < 500
