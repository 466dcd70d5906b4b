"""One call whose answer is a stream, followed over any number of connections."""

from collections.abc import AsyncGenerator

import httpx2
from httpx2 import URL, Response

from longrun.client import answers
from longrun.client.call import Call
from longrun.client.errors import BadAnswer, NoStream
from longrun.client.events import Event, EventReader, LineReader
from longrun.client.settings import CallOptions
from longrun.http.event_ids import place_of
from longrun.http.stream_types import EVENTS, STREAM_TYPES

_ACCEPT = b", ".join([*sorted(STREAM_TYPES), b"*/*"])
_NOTHING_IS_LEFT = (204, 416)


class StreamCall(Call):
    _reads_streams = True

    async def events(
        self, method: str, path: str | URL, options: CallOptions
    ) -> AsyncGenerator[Event, None]:
        self._poll_headers = {b"accept": _ACCEPT}
        request = self._first_request(method, path, options)
        response = await self._send(request, path, options)
        after = request.headers.get("last-event-id", "").encode(request.headers.encoding)
        if after and _is_past_a_whole_stream(response):
            place = place_of(after)
            if place is None or place.offset is not None:  # Not a broken stream's last event.
                return
        if not (kind := answers.stream_type(response)):
            raise self._no_stream(response)
        reader = EventReader(after) if kind == EVENTS else LineReader()
        while True:
            self._failures, has_moved, cut = 0, False, None
            try:
                pieces = self._wire.pieces(response)
                while piece := await self._wire.next_piece(pieces, self._deadline):
                    for event in reader.read(piece):
                        has_moved = True
                        yield event
            except httpx2.DecodingError as error:
                raise self._error(BadAnswer, f"The answer cannot be decoded: {error}.") from error
            except (httpx2.TransportError, TimeoutError) as error:
                self._time_left()
                cut = error
            finally:
                await self._wire.close(response)

            status = answers.job_status(response)
            if reader.has_broken and self._job_url:
                raise await self._why_it_broke(self._job_url)
            # A proxy may hide a cut, so only the job's status says that a live stream was whole.
            if cut is None and (status == "completed" or not answers.live_job_url(response)):
                break
            if status is None:
                raise self._lost(cut, " This is no job's stream, so it cannot be resumed.")
            if (cut or not has_moved) and not await self._waited_out(cut):
                raise self._lost(cut)

            self._poll_headers = {b"accept": _ACCEPT, **reader.headers_to_go_on()}
            if self._job_url:
                response = await self.follow(URL(self._job_url))
            else:  # A stored answer, which the key fetches again.
                request.headers.update(reader.headers_to_go_on())
                response = await self._send(request, path, options)
            if _is_past_a_whole_stream(response):
                break
            if not answers.stream_type(response):
                raise self._no_stream(response)
            reader.go_on(response.status_code)
        for event in reader.end():
            yield event

    async def _why_it_broke(self, job_url: str) -> NoStream:
        self._poll_headers = {}
        response = await self.follow(URL(job_url))
        await self._wire.close(response)
        return self._no_stream(response)

    def _no_stream(self, response: Response) -> NoStream:
        why = "not a whole stream"
        if not response.is_success:
            why = f"{response.status_code}{answers.explanation(response)}".removesuffix(".")
        error = self._error(NoStream, f"The answer is {why}.")
        error.response = response
        return error


def _is_past_a_whole_stream(response: Response) -> bool:
    status = answers.job_status(response)
    return response.status_code in _NOTHING_IS_LEFT and status in ("completed", "")
