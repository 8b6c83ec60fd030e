"""One worker at a time. The token fences out a worker that was frozen or cut off."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Self

import psycopg

from daybook.common.errors import Busy, LeaseLost
from daybook.ledger.database import Connection, Database, Row, fetch_all, queries, scalar, transaction
from daybook.ledger.kept_connections import keeping_connections, unshared
from daybook.ledger.silence import answering_within
from daybook.ledger.upgrade import VERSION

SQL = queries(__file__)


def worker_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def policy_lease(policy: str) -> str:
    return f"retention:{policy}"


@dataclass(frozen=True)
class StaleLease:
    name: str
    owner: str

    @property
    def policy(self) -> str | None:
        prefix = policy_lease("")
        return self.name.removeprefix(prefix) if self.name.startswith(prefix) else None


def stale_leases(conn: Connection) -> list[StaleLease]:
    return fetch_all(conn, StaleLease, SQL["stale"])


class Lease:
    """Held for a `with` block and renewed in the background. Entering raises Busy if it is taken."""

    def __init__(self, database: Database, name: str, term: timedelta = timedelta(seconds=30)) -> None:
        self.name = name
        self.term = term
        self.token = 0
        self._database = database
        self._safe_until = 0.0
        self._released = threading.Event()

    def __enter__(self) -> Self:
        with self._database.connect() as conn:
            self._take(conn)
        threading.Thread(target=self._keep_renewing, name=f"lease {self.name}", daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._released.set()
        self._safe_until = 0
        # With the database away, the lease runs out by itself.
        with suppress(psycopg.Error), self._connected(self._database) as conn:
            conn.execute(SQL["release"], self._params())

    def check(self) -> None:
        """Call before each remote call. It never says yes after the database would say no."""
        if time.monotonic() >= self._safe_until:
            raise self._lost()

    @contextmanager
    def transaction(self, conn: Connection, setup: str = "") -> Iterator[None]:
        """A transaction that commits only under this lease. `setup` is SQL to run at its start."""
        with transaction(conn, setup, idle_limit=self.term):
            if not scalar(conn, SQL["fence"], self._params()):
                raise self._lost()
            yield
            self.check()

    def _take(self, conn: Connection) -> None:
        conn.execute(SQL["create"], self._params())
        mine = {"owner": worker_name(), "machine": _machine(), "pid": os.getpid(), "schema_version": VERSION}
        while True:
            if (holder := conn.execute(SQL["read"], self._params()).fetchone()) is None:
                raise Busy(f"The lease on {self.name} was given up and removed just now.")
            asked_at = time.monotonic()
            seen = {"token": holder["token"], "owner_is_dead": _died_here(holder)}
            if (token := scalar(conn, SQL["take"], self._params() | mine | seen)) is not None:
                break
            if not seen["owner_is_dead"]:
                raise Busy(f"{holder['owner'] or 'Another worker'} holds the lease on {self.name}.")
            # The server finishes a dead worker's last statement before it notices. The term bounds this wait.
            time.sleep(0.05)
        self.token = token
        self._safe_until = asked_at + self.term.total_seconds()

    def _keep_renewing(self) -> None:
        turn = self.term / 6
        with keeping_connections(unshared(self._database)) as database:
            while not self._released.wait(turn.total_seconds()):
                asked_at = time.monotonic()
                with suppress(psycopg.Error), self._connected(database) as conn:
                    if not conn.execute(SQL["renew"], self._params()).rowcount or self._released.is_set():
                        self._safe_until = 0
                        return
                    self._safe_until = asked_at + self.term.total_seconds()

    @contextmanager
    def _connected(self, database: Database) -> Iterator[Connection]:
        """A renewal that hung on a lost server for the whole term would cost the lease."""
        with database.connect() as conn, answering_within(conn, max(self.term.total_seconds() / 4, 1)):
            yield conn

    def _params(self) -> Row:
        return {"name": self.name, "token": self.token, "term": self.term}

    def _lost(self) -> LeaseLost:
        return LeaseLost(f"This worker lost its lease on {self.name}, so it stopped. Run again to resume.")


def _machine() -> str:
    """Equal for two workers only where a process id means the same to both."""
    name = socket.gethostname()
    with suppress(OSError):
        name += f" {Path('/proc/sys/kernel/random/boot_id').read_text().strip()}"
        name += f" {Path('/proc/self/ns/pid').readlink()}"
    return name


def is_free(holder: Row) -> bool:
    """Whether a lease is worth trying to take, by its `live`, `machine` and `pid`."""
    return not holder["live"] or _died_here(holder)


def _died_here(holder: Row) -> bool:
    if not holder["live"] or holder["machine"] != _machine():
        return False
    import psutil

    try:
        return psutil.Process(holder["pid"]).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)
