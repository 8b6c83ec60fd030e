"""Connections to receivers, also through a proxy. Only an address that the guard has passed is dialled."""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable
from functools import cached_property

import aiohappyeyeballs

from daybook.channels.guard import Networks
from daybook.channels.http_link import HttpLink
from daybook.channels.resolver import Resolver
from daybook.channels.targets import HttpTarget
from daybook.channels.tls import start_tls
from daybook.channels.tunnel import open_tunnel

type FindProxy = Callable[[], Awaitable[HttpTarget]]

NAME_SECONDS = 10
NEXT_ADDRESS_SECONDS = 0.25
"""After this long, a host's next address is tried as well."""
_CLOSED = "the connection was closed at once"


class NotConnected(Exception):
    """The request has not left."""


class Dialer:
    def __init__(self, allowed: Networks, seconds: float, proxy: FindProxy | None) -> None:
        self._seconds = seconds
        self._find_proxy = proxy
        self._resolver = Resolver(allowed, 0 if proxy else NAME_SECONDS)

    async def dial(self, target: HttpTarget) -> HttpLink:
        link = HttpLink()
        try:
            async with asyncio.timeout(self._seconds):
                addresses = await self._resolver.resolve(target.host.strip("[]"), target.port_or_default)
                if self._find_proxy:
                    transport = await self._through(await self._find_proxy(), addresses, target)
                else:
                    transport = await self._directly(addresses, target)
                if target.scheme == "https":
                    await start_tls(transport, link, self._tls, _certified_name(target))
                elif not transport.is_closing():
                    transport.set_protocol(link)
                    link.connection_made(transport)
        except TimeoutError:
            raise NotConnected("timed out") from None
        except OSError as error:
            raise NotConnected(str(error) or _CLOSED) from None
        if not link.is_ready():
            raise NotConnected(_CLOSED)
        return link

    def close(self) -> None:
        self._resolver.close()

    async def _directly(self, addresses: list[str], target: HttpTarget) -> asyncio.Transport:
        port = target.port_or_default
        connected = await aiohappyeyeballs.start_connection(
            [
                (
                    socket.AF_INET6 if ":" in address else socket.AF_INET,
                    socket.SOCK_STREAM,
                    0,
                    "",
                    (address, port),
                )
                for address in addresses
            ],
            happy_eyeballs_delay=NEXT_ADDRESS_SECONDS,
        )
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        transport, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, sock=connected)
        return transport

    async def _through(
        self, proxy: HttpTarget, addresses: list[str], target: HttpTarget
    ) -> asyncio.Transport:
        """Plain http is tunnelled too: a proxy takes the Host of a forwarded request from its URL."""
        proxy_tls = self._tls if proxy.scheme == "https" else None
        return await open_tunnel(proxy, proxy_tls, addresses, target.port_or_default, self._seconds)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()


def _certified_name(target: HttpTarget) -> str:
    return target.host.strip("[]").rstrip(".")
