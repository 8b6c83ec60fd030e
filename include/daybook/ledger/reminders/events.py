"""Making the deliveries of events. Each step starts after the last, so none walks over deleted rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from daybook.ledger.database import Connection, in_one_message, queries, scalar
from daybook.ledger.reminders import INDEXES_ONLY
from daybook.ledger.reminders.scans import ScanContext

SQL = queries(__file__)


@dataclass(frozen=True)
class FanOutStep:
    from_at: datetime | None = None
    from_id: int = 0
    events: int = 0
    made: int = 0
    expired: int = 0
    work: int = 0
    more: bool = True
    topics_left: Sequence[str] = ()
    """Those of the given topics that may have more events."""


@dataclass(frozen=True)
class FanInStep:
    after_id: int = 0
    made: int = 0
    expired: int = 0
    work: int = 0
    more: bool = True


@dataclass(frozen=True)
class Survey:
    """A stretch of the queue. Where `from_at` is None, it reached the end."""

    topics: Sequence[str] = ()
    """The rarest first."""
    pressing: Sequence[str] = ()
    """From the whole queue: the topics of the events that came due last, and of those that expire first."""
    from_at: datetime | None = None
    from_id: int | None = None


def fan_out(
    conn: Connection,
    scan: ScanContext,
    last: FanOutStep,
    topics: list[str] | None,
    max_events: int,
    max_work: int,
) -> FanOutStep:
    """The oldest events of each of `topics`, or with None the oldest of all from where `last` ended."""
    limits = {"topics": topics, "max_events": max_events, "max_work": max_work}
    return FanOutStep(
        **in_one_message(conn, SQL["begin_step"] + SQL["fan_out"], vars(scan) | vars(last) | limits)
    )


def fan_in(
    conn: Connection, scan: ScanContext, last: FanInStep, max_subscriptions: int, max_work: int
) -> FanInStep:
    limits = {"max_subscriptions": max_subscriptions, "max_work": max_work}
    return FanInStep(
        **in_one_message(conn, SQL["begin_step"] + SQL["fan_in"], vars(scan) | vars(last) | limits)
    )


def survey(conn: Connection, horizon: datetime, last: Survey, rows: int, limit: int, pressing: int) -> Survey:
    """Up to `limit` topics of the next `rows` events in the queue, and those of twice `pressing` others."""
    params = vars(last) | {"horizon": horizon, "rows": rows, "limit": limit, "pressing": pressing}
    return Survey(**in_one_message(conn, INDEXES_ONLY.encode() + SQL["survey"], params))


def first_waiting(conn: Connection) -> datetime | None:
    """When the earliest event or rule that no scan has handled is due."""
    moment: datetime | None = scalar(conn, SQL["first_waiting"])
    return moment
