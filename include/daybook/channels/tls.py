"""TLS over any transport, by `ssl.SSLObject`.

A worker has thousands of connections, and with the event loop's own TLS each takes up to twice the memory.
"""

import asyncio
import ssl
from typing import Any

PIECE_BYTES = 4096
"""OpenSSL gets no more at a time, since its buffers keep the largest size that they have had."""
_RECORD_BYTES = 16 * 1024


async def start_tls(
    transport: asyncio.Transport, protocol: asyncio.Protocol, context: ssl.SSLContext, name: str
) -> None:
    """Connects the protocol once the server has proved that it is `name`. A failure closes the transport."""
    try:
        layer = _TlsLayer(transport, protocol, context, name)
        await layer.handshake()
    except BaseException:
        transport.abort()
        raise


class _TlsLayer(asyncio.Transport, asyncio.Protocol):
    """The protocol of the transport below it, and the transport of the protocol above."""

    def __init__(
        self, below: asyncio.Transport, above: asyncio.Protocol, context: ssl.SSLContext, name: str
    ) -> None:
        super().__init__()
        self._below, self._above = below, above
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=name)
        self._shaken: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._is_secure = False

    async def handshake(self) -> None:
        if self.is_closing():
            raise ConnectionError
        self._below.set_protocol(self)
        self._take(b"")
        await self._shaken

    def data_received(self, data: bytes) -> None:
        for start in range(0, len(data), PIECE_BYTES):
            if not self.is_closing():
                self._take(data[start : start + PIECE_BYTES])

    def eof_received(self) -> None:
        self.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._fail(exc or ConnectionError())
        if self._is_secure:
            self._above.connection_lost(exc)
        del self._above, self._tls  # they would stay until a collection

    def write(self, data: Any) -> None:
        records = []
        try:
            for start in range(0, len(data), PIECE_BYTES):
                self._tls.write(data[start : start + PIECE_BYTES])
                records.append(self._outgoing.read())
        except ssl.SSLError:
            self.abort()
        else:
            self._below.write(b"".join(records))

    def abort(self) -> None:
        self._below.abort()

    def is_closing(self) -> bool:
        return self._below.is_closing()

    def get_write_buffer_size(self) -> int:
        return self._below.get_write_buffer_size()

    def _take(self, data: bytes) -> None:
        self._incoming.write(data)
        try:
            if not self._is_secure:
                self._tls.do_handshake()
                self._is_secure = True
                self._above.connection_made(self)
                if not self._shaken.done():
                    self._shaken.set_result(None)
            while (self._incoming.pending or self._tls.pending()) and not self.is_closing():
                if text := self._tls.read(_RECORD_BYTES):
                    self._above.data_received(text)
                else:
                    self.abort()  # the server has said goodbye
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError as error:
            self._fail(error)
            self.abort()
        if self._outgoing.pending and not self.is_closing():
            self._below.write(self._outgoing.read())

    def _fail(self, error: Exception) -> None:
        if not self._shaken.done():
            self._shaken.set_exception(error)
