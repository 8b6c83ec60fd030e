"""A worker needs a connection every few seconds, for a moment. It uses the same few again."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields
from time import monotonic

import psycopg
from psycopg.pq import TransactionStatus

from daybook.ledger.database import AsyncConnection, Connection, Database
from daybook.ledger.silence import answering_within

MOST_KEPT = 4
KEEP_SECONDS = 120
"""From when it was made. Only a new connection finds that the address leads to another server."""
PING_SECONDS = 2


class _Shelf:
    def __init__(self) -> None:
        self._idle: list[Connection] = []
        self._lock = threading.Lock()
        self._room = MOST_KEPT

    def take(self) -> Connection | None:
        with self._lock:
            self._trim()
            conn = self._idle.pop() if self._idle else None
        if conn is None or _answers(conn):
            return conn
        conn.close()
        return None

    def put(self, conn: Connection) -> None:
        with self._lock:
            if conn.info.transaction_status == TransactionStatus.IDLE:
                self._idle.append(conn)
            else:
                conn.close()
            self._trim()

    def empty(self) -> None:
        with self._lock:
            self._room = 0
            self._trim()

    def _trim(self) -> None:
        for conn in list(self._idle):
            if len(self._idle) > self._room or conn.made_at < monotonic() - KEEP_SECONDS:
                self._idle.remove(conn)
                conn.close()


@dataclass(frozen=True)
class _Keeping(Database):
    origin: Database = field(repr=False)
    """It makes the connections, since it may have its own way to log in."""
    shelf: _Shelf = field(default_factory=_Shelf, repr=False)

    def connect(self) -> Connection:
        conn = self.shelf.take() or self.origin.connect()
        conn.give_back = self.shelf.put
        return conn

    async def connect_async(self) -> AsyncConnection:
        return await self.origin.connect_async()


@contextmanager
def keeping_connections(database: Database) -> Iterator[Database]:
    """During the block, a connection that is closed is kept for the next who connects. Blocks may nest."""
    if isinstance(database, _Keeping):
        yield database
        return
    keeping = _Keeping(
        origin=database, **{each.name: getattr(database, each.name) for each in fields(Database)}
    )
    try:
        yield keeping
    finally:
        keeping.shelf.empty()


def unshared(database: Database) -> Database:
    """Its connections are new ones."""
    return database.origin if isinstance(database, _Keeping) else database


def _answers(conn: Connection) -> bool:
    # An empty pipeline is one round trip, and no transaction.
    with suppress(psycopg.Error), answering_within(conn, PING_SECONDS):
        with conn.pipeline():
            pass
        return True
    return False
