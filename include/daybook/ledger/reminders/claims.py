"""A worker's side of the queue: claiming deliveries, recording what became of them, and giving them back."""

import time
from dataclasses import dataclass, fields
from datetime import datetime
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Required, TypedDict

import psycopg
from psycopg.rows import class_row, scalar_row, tuple_row

from daybook.common.errors import LeaseLost
from daybook.ledger import silence
from daybook.ledger.database import AsyncConnection, Connection, Row, json_parameter, queries, scalar
from daybook.ledger.lease import Lease, worker_name
from daybook.ledger.reminders.states import DeliveryOutcome, DeliveryState, ReasonCode

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

SQL = queries(__file__)
_FENCED_OUT = "DB001"


class DeliveryReport(TypedDict, total=False):
    """What became of one claimed delivery. It has an outcome where an attempt was made."""

    id: Required[str]
    attempts: Required[int]
    """As it was claimed, so that a report which is sent twice counts once."""
    used: Required[int]
    state: Required[DeliveryState]
    reason_code: ReasonCode
    outcome: DeliveryOutcome
    started: int
    """In microseconds of time.monotonic(), so that this machine's date plays no part."""
    micros: int
    status: int | None
    detail: str
    """In ASCII, for a database whose encoding cannot hold the next."""
    detail_utf8: str
    """In hex, and only where the detail goes beyond ASCII."""
    address: str
    delay: float
    moved_to: int | None
    deferred_to: str
    """The instant at which its quiet hours end."""
    write_back: str
    """For a success or a skipped row, the source whose `on_delivered` it is owed."""


class EndpointReport(TypedDict, total=False):
    """What a worker holds for one endpoint. It is empty where nothing has changed."""

    sending: str
    """The ids that it still holds, as an array literal."""
    room: int
    waits: bool
    """It claims nothing now, and keeps the endpoint even if it holds nothing."""
    failures: int
    gone: bool
    at_fault: bool
    """Whether the last failure was the endpoint's, and not one message's or recipient's."""
    retry_after: float
    """Seconds for which it has asked to be left alone."""


@dataclass(frozen=True)
class Capacity:
    """How much more a worker can take."""

    max_new: int
    """Endpoints."""
    spare_bytes: int
    reserve: int
    """Of those bytes, what is kept for endpoints that have nothing in flight."""


@dataclass(frozen=True)
class QueueStatus:
    identity_matches: bool
    """False in a restored dump."""
    paused: bool
    now: datetime
    next_wake: datetime | None


async def exchange[Claimed: DataclassInstance](
    conn: AsyncConnection,
    kind: type[Claimed],
    lease: Lease,
    channels: list[str],
    finished: list[DeliveryReport],
    held: dict[int, EndpointReport],
    capacity: Capacity,
) -> tuple[list[Claimed], QueueStatus]:
    """Records what is finished, and claims more. `kind` has the fields of daybook.claimed_delivery."""
    params = vars(capacity) | {
        "lease": lease.name,
        "token": lease.token,
        "worker": worker_name(),
        "channels": channels,
        "outcomes": json_parameter(finished),
        "held": json_parameter(held),
        "clock": int(time.monotonic() * 1e6),
        "lock_ms": silence.SILENCE_SECONDS * 1000 // 3,
        "statement_ms": silence.SILENCE_SECONDS * 2000 // 3,
    }
    cursor: Any = psycopg.AsyncClientCursor(conn)
    try:
        await cursor.execute(SQL["exchange"], params)
    except psycopg.Error as error:
        if error.sqlstate == _FENCED_OUT:
            raise LeaseLost("This worker's lease ran out.") from None
        raise
    await cursor.set_result(-2)
    cursor.row_factory = tuple_row
    # By name, but once: two dozen keywords for each row are slow.
    columns = [column.name for column in cursor.description]
    in_order = itemgetter(*(columns.index(each.name) for each in fields(kind)))
    claimed = [kind(*in_order(row)) for row in await cursor.fetchall()]
    await cursor.set_result(-1)
    cursor.row_factory = class_row(QueueStatus)
    return claimed, await cursor.fetchone()


async def work_remains(conn: AsyncConnection, channels: list[str], until: datetime | None) -> bool:
    cursor = conn.cursor(row_factory=scalar_row)
    await cursor.execute(SQL["work_remains"], {"channels": channels, "until": until})
    return bool(await cursor.fetchone())


def worker_leases(conn: Connection, prefix: str) -> list[Row]:
    return conn.execute(SQL["workers"], {"prefix": prefix}).fetchall()


def hand_back(conn: Connection, lease: Lease, worker: str) -> int:
    """Gives up the lease's endpoints. Returns how many deliveries were still claimed."""
    with lease.transaction(conn):
        return int(scalar(conn, SQL["hand_back"], {"lease": lease.name, "worker": worker}))


def can_be_sent_by(conn: Connection, channels: list[str], until: datetime) -> bool:
    """As `work_remains`, for one who only watches."""
    return bool(scalar(conn, SQL["work_remains"], {"channels": channels, "until": until}))
