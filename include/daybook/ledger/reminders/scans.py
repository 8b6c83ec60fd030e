"""How far scans have looked, and their windows among the runs."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from daybook.ledger.database import Connection, fetch_all, one, queries, scalar
from daybook.ledger.states import RunReason, RunStatus, Trigger

SQL = queries(__file__)
LIVE = "reminders"
BACKFILL = "reminders-backfill"
"""The names of scan runs. Each has its own lease, so a backfill never makes a live scan wait."""
CLOCK_SLACK = timedelta(seconds=5)


@dataclass(frozen=True)
class ScanContext:
    """What the steps of one scan share. Row locks keep concurrent scans apart."""

    run_id: int | None
    started_at: datetime
    horizon: datetime
    """It handles what is due before this."""
    backfill: bool = False
    counts: list[tuple[str, int]] = field(default_factory=list)
    """A list, because several threads add to it."""

    def count(self, conn: Connection, handled: int, made: int, expired: int) -> None:
        """Call in the transaction that made the deliveries."""
        if handled or made:
            conn.execute(SQL["count"], {"run_id": self.run_id, "handled": handled, "made": made})
        self.add(made, expired)

    def add(self, made: int, expired: int) -> None:
        """As `count`, for a step that has told its run itself."""
        self.counts.extend([("deliveries", made), ("expired", expired)])

    def totals(self) -> dict[str, int]:
        return {
            name: sum(count for counted, count in self.counts if counted == name)
            for name in ("deliveries", "expired", "firings")
        }


@dataclass(frozen=True)
class Unscanned:
    """Whether rules, events or subscriptions wait before the horizon that run `run_id` set."""

    now: datetime
    horizon: datetime
    run_id: int | None
    clock_at: datetime
    """The latest that the clock has shown to a scan."""
    rules: bool | None
    events: bool | None
    forgetting: bool | None
    subscriptions: bool
    next_wake: datetime | None
    """When an endpoint next has something to send. None during a pause."""

    @property
    def clock_went_back(self) -> bool:
        return self.clock_at.astimezone(UTC) - self.now > CLOCK_SLACK


@dataclass(frozen=True)
class ScanSummary:
    id: int
    backfill: bool
    window_start: datetime
    window_end: datetime
    started_at: datetime
    finished_at: datetime | None
    status: RunStatus
    reason: RunReason | None
    message: str | None
    deliveries: int
    gap_start: datetime | None
    """For a catch-up, where the last scan's window ended."""
    trigger: Trigger | None


def look_ahead(conn: Connection, now: datetime, horizon: datetime, run_id: int | None = None) -> None:
    conn.execute(SQL["look_ahead"], {"now": now, "horizon": horizon, "run_id": run_id})


def unscanned(conn: Connection, to_write: bool = True) -> Unscanned:
    """With `to_write`, it fails on a server that is read-only."""
    return Unscanned(**one(conn, SQL["news"], {"to_write": to_write}))


def covered_to(conn: Connection) -> datetime | None:
    """The end of the last live window that was scanned."""
    end: datetime | None = scalar(conn, SQL["last_completed"], {"name": LIVE})
    return end and end.astimezone(UTC)


def window_start(conn: Connection, end: datetime) -> datetime | None:
    """Of the live window with this end, if a scan has begun it."""
    start: datetime | None = scalar(conn, SQL["ending_at"], {"name": LIVE, "end": end})
    return start


def list_scans(conn: Connection, since: datetime, until: datetime, limit: int = 2000) -> list[ScanSummary]:
    """Those whose windows touch this period, latest first."""
    params = {"name": LIVE, "backfill": BACKFILL, "since": since, "until": until, "limit": limit}
    return fetch_all(conn, ScanSummary, SQL["list"], params)
