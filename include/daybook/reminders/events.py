"""Events meet their subscribers, a short transaction at a time."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from psycopg import errors

from daybook.ledger.database import Connection
from daybook.ledger.reminders import events
from daybook.ledger.reminders.events import FanInStep, FanOutStep, Survey
from daybook.ledger.reminders.scans import ScanContext

EVENTS_A_STEP = 2_500
WORK_A_STEP = 5_000
"""Subscriptions looked at, and deliveries made. About a tenth of a second."""
SMALL_STEP = 100
SUBSCRIPTIONS_A_STEP = 2_000
TOPICS_A_STEP = 250
SURVEYED_FOR_WORK = 20
PRESSING_ROWS = 50


def fan_out_in_small_steps(conn: Connection, scan: ScanContext) -> Iterator[int]:
    """In a worker, where an event that is due at once waits for the step under way."""
    return fan_out(conn, scan, min(WORK_A_STEP, SMALL_STEP))


def fan_out(conn: Connection, scan: ScanContext, work: int | None = None) -> Iterator[int]:
    """Deliveries for the events that no scan has handled. Yields how many each transaction made.

    The oldest events go first. While they fill a step, every other step is shared equally among topics,
    so that none waits for another's backlog. Each topic's own events stay in order.
    """
    work = work or WORK_A_STEP
    step = partial(events.fan_out, conn, scan, max_events=min(EVENTS_A_STEP, work), max_work=work)
    oldest, moved_on, turns = FanOutStep(), False, _Turns(conn, scan, work * SURVEYED_FOR_WORK)
    while True:
        done = _commit(conn, scan, partial(step, oldest, None))
        oldest = done or oldest
        yield done.made if done else 0
        if not oldest.more:
            if not moved_on:
                return
            # Once more from the start, for what was locked or not yet committed when it went by.
            oldest, moved_on = FanOutStep(), False
            continue
        moved_on = True
        shared = _commit(conn, scan, partial(step, FanOutStep(), turns.next_topics()))
        if shared:
            turns.waiting += shared.topics_left
            yield shared.made


def fan_in(conn: Connection, scan: ScanContext) -> Iterator[int]:
    """Deliveries for those who subscribed after a scan had looked ahead."""
    last = FanInStep()
    while last.more:
        done = _commit(
            conn, scan, partial(events.fan_in, conn, scan, last, SUBSCRIPTIONS_A_STEP, WORK_A_STEP)
        )
        last = done or last
        yield done.made if done else 0


def _commit[T: (FanOutStep, FanInStep)](
    conn: Connection, scan: ScanContext, step: Callable[[], T]
) -> T | None:
    """None where it gave way to another scan, and did nothing."""
    with suppress(errors.LockNotAvailable, errors.DeadlockDetected):
        done = step()
        scan.add(done.made, done.expired)
        return done
    return None


class _Turns:
    """Finds the topics that wait behind a backlog, by going round and round the queue."""

    def __init__(self, conn: Connection, scan: ScanContext, most_rows: int) -> None:
        self.waiting: list[str] = []
        self._conn = conn
        self._horizon = scan.horizon
        self._survey = Survey()
        self._rows = self._most_rows = most_rows

    def next_topics(self) -> list[str]:
        self._survey = events.survey(
            self._conn, self._horizon, self._survey, self._rows, TOPICS_A_STEP, PRESSING_ROWS
        )
        pressing = self._survey.pressing
        # Among more topics than can have a turn, a long survey would be wasted.
        crowded = len(self._survey.topics) == TOPICS_A_STEP
        self._rows = max(self._rows // 8, TOPICS_A_STEP) if crowded else min(self._rows * 8, self._most_rows)
        topics = list(dict.fromkeys([*pressing, *self._survey.topics, *self.waiting]))
        self.waiting = []
        return topics[: len(pressing) + TOPICS_A_STEP]
