"""One HTTP/1.1 connection. httptools reads the replies, and this limits their size and time."""

import asyncio
from dataclasses import dataclass
from email.message import Message
from typing import cast

import httptools

MAX_REPLY_BYTES = 64 * 1024
BODY_SECONDS = 1
"""The status decides the outcome, so the body is not waited for longer than this."""
_NOT_HTTP = "the reply is not HTTP"


class NoReply(Exception):
    """The request may have arrived."""


@dataclass(slots=True)
class HttpReply:
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes
    """As much of it as came in time."""

    def header(self, lower_name: bytes) -> str:
        values = (value for name, value in self.headers if name.lower() == lower_name)
        return next(values, b"").decode("latin-1").strip()

    @property
    def charset(self) -> str | None:
        parsed = Message()
        parsed["Content-Type"] = self.header(b"content-type")
        return parsed.get_content_charset()


class HttpLink(asyncio.Protocol):
    """Carries one request at a time. The methods named on_ are the parser's callbacks."""

    def __init__(self) -> None:
        self.is_open = False
        self.idle_since = 0.0
        self._loop = asyncio.get_running_loop()
        self._answer: asyncio.Future[HttpReply] | None = None
        self._parser = httptools.HttpResponseParser(self)
        # As browsers read replies. What these allow can mislead only a proxy.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )

    def is_ready(self) -> bool:
        """A transport knows that it has failed a moment before it says so."""
        return self.is_open and not self._transport.is_closing()

    def ask(self, request: bytes, seconds: float) -> asyncio.Future[HttpReply]:
        """If the connection is still open after the reply, it can carry another request."""
        self._status, self._body, self._bytes_left = 0, b"", MAX_REPLY_BYTES
        self._headers: list[tuple[bytes, bytes]] = []
        self._in_body = False
        self._transport.write(request)
        self._answer = self._loop.create_future()
        self._timer = self._loop.call_later(seconds, self.cut_off, "no reply in time")
        return self._answer

    def cut_off(self, why: str = "the connection closed before a reply") -> None:
        if self.is_open:
            self.is_open = False
            self._transport.abort()  # a close would wait for ever on a server that does not read
        self._conclude(why)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.is_open = True

    def data_received(self, data: bytes) -> None:
        if self._answer is None:
            self.cut_off()  # it would be taken for the reply to the next request
            return
        within = data[: self._bytes_left]
        self._bytes_left -= len(within)
        try:
            self._parser.feed_data(within)
        except httptools.HttpParserError, httptools.HttpParserUpgrade:
            self.cut_off(_NOT_HTTP)
        if len(within) < len(data):
            self.cut_off("the reply's headers are too large")
        if self._answer and self._status and not self._in_body:
            self._in_body = True
            self._timer.cancel()
            self._timer = self._loop.call_later(BODY_SECONDS, self.cut_off)

    def eof_received(self) -> None:
        self.cut_off()

    def connection_lost(self, exc: Exception | None) -> None:
        self.cut_off()
        # It refers back to this, which would keep the transport's buffers until a collection.
        del self._parser

    def on_message_begin(self) -> None:
        if self._answer is None:
            self.cut_off()
        self._headers = []

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status >= 200:
            self._status = status
        elif status == 101 or status < 100:
            self.cut_off(_NOT_HTTP)

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        if not self._status:
            return  # an interim reply, such as 103
        if self._parser.should_keep_alive() and not self._transport.get_write_buffer_size():
            self._conclude(_NOT_HTTP)
        else:
            self.cut_off()

    def _conclude(self, why_not: str) -> None:
        """A status stands, whatever becomes of its body."""
        answer, self._answer = self._answer, None
        if answer is None:
            return
        self._timer.cancel()
        if answer.cancelled():
            return
        if self._status:
            answer.set_result(HttpReply(self._status, self._headers, self._body))
            self._body = b""
        else:
            answer.set_exception(NoReply(why_not))
