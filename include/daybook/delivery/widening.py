"""How fast endpoints get more requests in flight than their first, and how many.

Each may need a connection, and a TLS handshake costs as much as thirty requests. A worker that is already
busy gains nothing by them: with a thousand endpoints it would do little else, and time out its own requests.
"""

import asyncio
from collections.abc import Callable
from time import monotonic

TICK_SECONDS = 0.01
LATE_SECONDS = 0.005
MOST_IN_A_TICK = 20
MOST_FURTHER = 600
"""Requests beyond each endpoint's first, for all endpoints together. A TLS connection takes about 70 KB."""
KEPT_FOR_QUICK = 200
"""The slower an endpoint, the fewer of these it may use. One that takes a second gets none."""


class Widening:
    def __init__(self) -> None:
        self._first = self._further = 0
        self.paused = False
        """While endpoints wait for their turn to claim, since the worker then has all it can do."""
        self._queue: dict[Callable[[], bool], None] = {}
        self._asked = asyncio.Event()

    def spare(self, latency: float) -> int:
        """For an endpoint that takes so many seconds. Below zero, it gives up those beyond its share."""
        return MOST_FURTHER - int(KEPT_FOR_QUICK * min(latency, 1)) - self._further

    @property
    def share(self) -> int:
        """The further requests that each endpoint may have even where others have taken them all."""
        return (MOST_FURTHER - KEPT_FOR_QUICK) // max(self._first, 1)

    def count(self, is_further: bool, change: int) -> None:
        """Of the requests in flight."""
        self._further += change * is_further
        self._first += change * (not is_further)

    def ask(self, widen: Callable[[], bool]) -> None:
        """`widen` is called in its turn, again and again, until it says that it had no need."""
        self._queue[widen] = None
        self._asked.set()

    async def run(self) -> None:
        """A tick that comes late shows a busy worker. Each one on time allows one more than the last."""
        allowed = MOST_IN_A_TICK
        while await self._asked.wait():
            self._serve(0 if self.paused else allowed)
            due = monotonic() + TICK_SECONDS
            await asyncio.sleep(TICK_SECONDS)
            allowed = 1 if monotonic() > due + LATE_SECONDS else min(allowed + 1, MOST_IN_A_TICK)

    def _serve(self, allowed: int) -> None:
        while allowed and self._queue:
            widen = next(iter(self._queue))
            del self._queue[widen]
            if widen():
                allowed -= 1
                self._queue[widen] = None
        if not self._queue:
            self._asked.clear()
