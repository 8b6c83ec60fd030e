"""Running a source's `on_delivered`, and the deliveries that are still owed it."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from daybook.common.sql import parameters_in, with_parameters
from daybook.ledger.database import (
    HIDE_LEDGER,
    Connection,
    fetch_all,
    in_one_message,
    json_parameter,
    one,
    queries,
)
from daybook.ledger.lease import Lease, worker_name
from daybook.ledger.reminders.backlog import ALLOWED_DELAY, COUNT_CAP
from daybook.ledger.reminders.claims import DeliveryReport

SQL = queries(__file__)
PARAMETERS = {
    "subject": "($1::text)",
    "version": "($2::bigint)",
    "subscriber": "($3::text)",
    "due_at": "($4::timestamptz)",
    "channel": "($5::text)",
    "last": "($6::boolean)",
    "sent": "($7::boolean)",
}
"""In the order in which daybook.write_back binds them."""
BATCH = 50
"""Each statement is a subtransaction, and past 64 of those every session's snapshots get slower."""
BUDGET = timedelta(seconds=0.5)
_VERSIONS_A_LOOK = 1000
_LOCK_MS = 50
_QUICK = timedelta(seconds=1)


@dataclass(frozen=True)
class WriteBackStatement:
    source: str
    text: str
    timeout: timedelta
    """For a further try. The first has a second at most, since the record of a success waits for it."""

    @property
    def asks_last(self) -> bool:
        return "last" in parameters_in(self.text)

    @property
    def bound(self) -> str:
        return with_parameters(self.text, PARAMETERS)


@dataclass(frozen=True)
class WriteBackResult:
    written: int
    cut_short: bool
    """Whether time ran out."""


@dataclass(frozen=True)
class OwedWriteBack:
    id: UUID
    source: str
    subject: str
    version: int
    subscriber: str
    since: datetime
    failures: int
    problem: str | None


@dataclass(frozen=True)
class StuckWriteBacks:
    source: str
    count: int
    since: datetime
    problem: str | None
    """The latest."""


def record(
    conn: Connection, lease: Lease, statement: WriteBackStatement, successes: list[DeliveryReport]
) -> WriteBackResult:
    """Records the successes and runs the statement for each, in one transaction."""
    params = {
        "lease": lease.name,
        "token": lease.token,
        "worker": worker_name(),
        "outcomes": json_parameter(successes),
        "clock": int(time.monotonic() * 1e6),
    }
    ids = [UUID(each["id"]) for each in successes]
    return _run(conn, SQL["record"], params, statement, ids, min(statement.timeout, _QUICK))


def due(
    conn: Connection, source: str, round_began: datetime, worker_began: datetime
) -> tuple[list[UUID], list[UUID]]:
    """The next that are owed: those that have had no try, and those that have failed."""
    params = {"source": source, "round_began": round_began, "worker_began": worker_began, "limit": BATCH}
    rows = conn.execute(SQL["due"], params).fetchall()
    return [row["id"] for row in rows if not row["failures"]], [row["id"] for row in rows if row["failures"]]


def owe_last(conn: Connection, source: str, after: tuple[str, int]) -> tuple[str, int]:
    """Looks at some of the versions that wait for `:last`. Returns where the next call goes on."""
    params = {"source": source, "subject": after[0], "version": after[1], "most": _VERSIONS_A_LOOK}
    reached = one(conn, SQL["owe_last"], params)
    return reached["after_subject"], reached["after_version"]


def catch_up(conn: Connection, statement: WriteBackStatement, untried: list[UUID]) -> WriteBackResult:
    return _run(conn, b"", {}, statement, untried, min(statement.timeout, _QUICK))


def try_again(conn: Connection, statement: WriteBackStatement, failed: UUID) -> WriteBackResult:
    """Alone, so that a slow one keeps no other's row locked."""
    return _run(conn, b"", {}, statement, [failed], statement.timeout)


def stuck(conn: Connection) -> list[StuckWriteBacks]:
    return fetch_all(conn, StuckWriteBacks, SQL["stuck"], {"allowed": ALLOWED_DELAY, "cap": COUNT_CAP})


def owed(conn: Connection, source: str | None, delivery: UUID | None, limit: int) -> list[OwedWriteBack]:
    return fetch_all(conn, OwedWriteBack, SQL["list"], {"source": source, "id": delivery, "limit": limit})


def dismiss(conn: Connection, source: str) -> int:
    return conn.execute(SQL["dismiss"], {"source": source}).rowcount


def _run(
    conn: Connection,
    first: bytes,
    params: dict[str, Any],
    statement: WriteBackStatement,
    ids: list[UUID],
    timeout: timedelta,
) -> WriteBackResult:
    params = params | {
        "source": statement.source,
        "ids": ids,
        "statement": statement.bound,
        "asks_last": statement.asks_last,
        "budget": BUDGET,
        "lock_ms": _LOCK_MS,
        "statement_ms": min(timeout // timedelta(milliseconds=1), 2**31 - 1),
    }
    statements = SQL["begin"] + first + HIDE_LEDGER.encode() + SQL["run"]
    return WriteBackResult(**in_one_message(conn, statements, params))
