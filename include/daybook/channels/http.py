"""POSTs over connections that are kept for a moment. None is sent twice, and no redirect is followed."""

import asyncio
from base64 import b64encode
from collections import OrderedDict
from functools import lru_cache
from time import monotonic

from daybook.channels.dialer import Dialer, FindProxy
from daybook.channels.guard import Networks
from daybook.channels.http_link import HttpLink, HttpReply
from daybook.channels.targets import HttpTarget, http_target

IDLE_SECONDS = 2
"""Well under the five seconds after which most servers close an idle connection."""
MOST_LINKS = 2500
"""Beyond this, a new connection takes the place of the one that has been idle longest."""

_DEFAULTS = {
    "User-Agent": "Daybook",
    "Content-Type": "application/json",
    "Accept": "*/*",
    "Accept-Encoding": "identity",
}


class Client:
    """No request waits for a connection, or dead endpoints would take them all."""

    def __init__(self, allowed: Networks, seconds: float, proxy: FindProxy | None = None) -> None:
        self._seconds = seconds
        self._dialer = Dialer(allowed, seconds, proxy)
        self._idle: dict[str, list[HttpLink]] = {}
        self._oldest_first: OrderedDict[HttpLink, str] = OrderedDict()
        """The same connections, with their origins."""
        self._busy = 0
        self._sweep: asyncio.TimerHandle | None = None
        self._prepared = lru_cache(4096)(_prepare)

    async def post(self, address: str, headers: dict[str, str], body: bytes) -> HttpReply:
        target, origin, opening, login = self._prepared(address)
        given = headers | login
        self._busy += 1
        try:
            link = self._kept(origin) or await self._dial(target)
            try:
                head = _layout(*given).format(opening, len(body), *given.values())
                reply = await link.ask(head.encode() + body, self._seconds)
            except BaseException:
                link.cut_off()
                raise
        finally:
            self._busy -= 1
        if link.is_open:
            link.idle_since = monotonic()
            self._idle.setdefault(origin, []).append(link)
            self._oldest_first[link] = origin
            self._sweep = self._sweep or asyncio.get_running_loop().call_later(IDLE_SECONDS, self._drop_idle)
        return reply

    def close(self) -> None:
        self._drop_idle(0)
        self._dialer.close()

    async def _dial(self, target: HttpTarget) -> HttpLink:
        while self._oldest_first and self._busy + len(self._oldest_first) > MOST_LINKS:
            self._drop_oldest()
        return await self._dialer.dial(target)

    def _kept(self, origin: str) -> HttpLink | None:
        while origin in self._idle:
            link = self._take(origin, -1)
            if link.is_ready() and monotonic() < link.idle_since + IDLE_SECONDS:
                return link
            link.cut_off()
        return None

    def _take(self, origin: str, place: int) -> HttpLink:
        idle = self._idle[origin]
        link = idle.pop(place)
        del self._oldest_first[link]
        if not idle:
            del self._idle[origin]
        return link

    def _drop_oldest(self) -> None:
        self._take(next(iter(self._oldest_first.values())), 0).cut_off()

    def _drop_idle(self, seconds: float = IDLE_SECONDS) -> None:
        if self._sweep:
            self._sweep.cancel()
        limit = monotonic() - seconds
        while self._oldest_first and next(iter(self._oldest_first)).idle_since <= limit:
            self._drop_oldest()
        self._sweep = asyncio.get_running_loop().call_later(1, self._drop_idle) if self._idle else None


def _prepare(address: str) -> tuple[HttpTarget, str, str, dict[str, str]]:
    """What every request to this address has in common. The path goes as it was written."""
    target = http_target(address)
    port = "" if target.port in (None, 443 if target.scheme == "https" else 80) else f":{target.port}"
    opening = f"POST {target.path_and_query} HTTP/1.1\r\nHost: {target.host.rstrip('.')}{port}"
    login = {"Authorization": "Basic " + b64encode(target.login).decode()} if target.login else {}
    return target, target.origin, opening, login


@lru_cache(256)
def _layout(*names: str) -> str:
    """A request's head, with gaps for its opening, its body's length and the values of these headers.

    The settings allow only a header's own characters in a name, and templates put each value on one line.
    """
    given = {name.lower() for name in names}
    defaults = [f"{name}: {value}" for name, value in _DEFAULTS.items() if name.lower() not in given]
    return "\r\n".join(["{}", *defaults, "Content-Length: {}", *(f"{name}: {{}}" for name in names), "", ""])
