"""A worker's connection to the queue."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime

import psycopg

from daybook.common.errors import LeaseLost
from daybook.delivery.claimed import QueuedDelivery
from daybook.ledger import silence
from daybook.ledger.database import AsyncConnection, Database
from daybook.ledger.lease import Lease
from daybook.ledger.reminders import claims
from daybook.ledger.reminders.claims import Capacity, DeliveryReport, EndpointReport, QueueStatus

MAX_HELD_BYTES = 40 * 2**20
"""Of payloads in one worker. Half is kept for endpoints that have nothing in flight."""
ENDPOINTS_FOR_ALL_OF_IT = 2300
"""Connections take memory too, so each endpoint that the worker serves leaves less for payloads."""

log = logging.getLogger("daybook")


class Queue:
    def __init__(self, database: Database, lease: Lease, channels: list[str]) -> None:
        self._database = database
        self._lease = lease
        self._channels = channels
        self._conn: AsyncConnection | None = None

    async def exchange(
        self,
        finished: list[DeliveryReport],
        held: dict[int, EndpointReport],
        max_new: int,
        held_bytes: int = 0,
    ) -> tuple[list[QueuedDelivery], QueueStatus]:
        """Records what is finished, and claims what the senders have room for."""
        most_bytes = MAX_HELD_BYTES - MAX_HELD_BYTES * len(held) // ENDPOINTS_FOR_ALL_OF_IT
        capacity = Capacity(max_new, most_bytes - held_bytes, most_bytes // 2)
        async with self._connection() as conn:
            return await claims.exchange(
                conn, QueuedDelivery, self._lease, self._channels, finished, held, capacity
            )

    async def work_remains(self, until: datetime | None) -> bool:
        async with self._connection() as conn:
            return await claims.work_remains(conn, self._channels, until)

    async def close(self) -> None:
        if self._conn:
            await self._conn.close()

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[AsyncConnection]:
        """Silence ends the lease, since an exchange that was given up could arrive after a later one."""
        if self._conn is None or self._conn.closed:
            self._conn = await self._database.connect_async()
        conn, gave_up = self._conn, asyncio.Event()

        def give_up() -> None:
            gave_up.set()
            silence.hang_up(conn)

        timer = asyncio.get_running_loop().call_later(silence.SILENCE_SECONDS, give_up)
        try:
            yield conn
        except psycopg.OperationalError:
            if not gave_up.is_set():
                raise
            log.warning(f"The database has not answered for {silence.SILENCE_SECONDS} seconds.")
            raise LeaseLost("This worker gave up its lease.") from None
        finally:
            timer.cancel()
