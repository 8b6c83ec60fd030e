"""A source's `on_delivered`: with the record of each success, and again later where that did not work."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from time import monotonic

import psycopg

from daybook.delivery.results import Results
from daybook.ledger import silence
from daybook.ledger.database import Connection, Database, cause, now
from daybook.ledger.lease import Lease
from daybook.ledger.reminders import write_backs
from daybook.ledger.reminders.claims import DeliveryReport
from daybook.ledger.reminders.write_backs import BATCH, WriteBackStatement

SLOW_SECONDS = 5
"""After a statement was slow, its source's successes are recorded without it for this long."""
ROUND_SECONDS = 1
LEAVING_SECONDS = 3

log = logging.getLogger("daybook")


class SuccessRecorder:
    """Records one source's successes together with its statement, on a connection and a thread of its own.

    Whatever it cannot record at once goes with the other results, and the statement is noted as owed.
    """

    def __init__(
        self,
        database: Database,
        lease: Lease,
        statement: WriteBackStatement,
        results: Results,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._database = database
        self._lease = lease
        self._statement = statement
        self._results = results
        self._tasks = tasks
        self._thread = ThreadPoolExecutor(1, "write-back")
        self._conn: Connection | None = None
        self._waiting: deque[tuple[DeliveryReport, Callable[[], None]]] = deque()
        self._task: asyncio.Task[None] | None = None
        self._slow_until = 0.0

    def add(self, success: DeliveryReport, let_go: Callable[[], None]) -> None:
        """The delivery must stay claimed until `let_go` is called."""
        success["write_back"] = self._statement.source
        self._waiting.append((success, let_go))
        if self._task is None or self._task.done():
            self._task = self._tasks.create_task(self._keep_recording())

    def close(self) -> None:
        self._thread.submit(self._disconnect)
        self._thread.shutdown(wait=False)

    async def _keep_recording(self) -> None:
        while self._waiting:
            batch = [self._waiting.popleft() for _ in range(min(BATCH, len(self._waiting)))]
            successes = [success for success, _ in batch]
            recorded = monotonic() > self._slow_until and await asyncio.wrap_future(
                self._thread.submit(self._record, successes)
            )
            for success, let_go in batch:
                if not recorded:
                    self._results.keep(success)
                let_go()

    def _record(self, successes: list[DeliveryReport]) -> bool:
        try:
            self._conn = self._conn or self._database.connect()
            with silence.answering_within(self._conn):
                result = write_backs.record(self._conn, self._lease, self._statement, successes)
            if result.cut_short:
                self._slow_until = monotonic() + SLOW_SECONDS
        except psycopg.Error as error:
            log.warning(f'on_delivered of source "{self._statement.source}" is put off: {cause(error)}')
            self._disconnect()
            self._slow_until = monotonic() + SLOW_SECONDS
            return False
        return True

    def _disconnect(self) -> None:
        if self._conn:
            self._conn.close()
        self._conn = None


@contextmanager
def catching_up(
    database: Database, statements: Iterable[WriteBackStatement], stop: threading.Event
) -> Iterator[None]:
    """During the block, runs the statements that are owed. No source's wait for another's.

    A worker that finds nothing to send still stays for one round, and begins another as it leaves.
    """
    leaving = threading.Event()
    rounds = [_Rounds(database, statement, leaving, stop) for statement in statements]
    for each in rounds:
        each.start()
    try:
        yield
    finally:
        leaving.set()
        left_at = monotonic()
        for each in rounds:
            while each.is_alive() and not stop.is_set() and monotonic() < each.patience(left_at):
                each.join(0.05)
        for each in rounds:
            each.abandoned = True


class _Rounds(threading.Thread):
    """Each try is a transaction, so one that the end of the process cuts off does no harm."""

    def __init__(
        self,
        database: Database,
        statement: WriteBackStatement,
        leaving: threading.Event,
        stop: threading.Event,
    ) -> None:
        super().__init__(name="write-back", daemon=True)
        self.abandoned = False
        self._database = database
        self._statement = statement
        self._leaving = leaving
        self._stopping = stop
        self._first_try_ends = monotonic() + statement.timeout.total_seconds() + 1
        self._began: datetime | None = None
        self._looked_to = "", 0

    def patience(self, left_at: float) -> float:
        """Until when a worker that is leaving waits for this."""
        return max(left_at + LEAVING_SECONDS, self._first_try_ends)

    def run(self) -> None:
        is_last, longest = False, self._statement.timeout.total_seconds() + silence.SILENCE_SECONDS
        while not is_last:
            try:
                with self._database.connect() as conn, silence.answering_within(conn, longest) as heard:
                    while not is_last:
                        is_last = self._leaving.is_set()
                        self._round(conn, heard)
                        self._leaving.wait(ROUND_SECONDS)
            except psycopg.Error as error:
                log.warning(f'on_delivered of source "{self._statement.source}" is put off: {cause(error)}')
                is_last = self._leaving.wait(SLOW_SECONDS)

    def _round(self, conn: Connection, heard: Callable[[], None]) -> None:
        if self._statement.asks_last:
            self._looked_to = write_backs.owe_last(conn, self._statement.source, self._looked_to)
        began = now(conn)
        self._began = self._began or began
        previous = None
        # The same again means that another worker has them.
        while (due := write_backs.due(conn, self._statement.source, began, self._began)) != previous:
            heard()
            untried, failed = previous = due
            if untried:
                write_backs.catch_up(conn, self._statement, untried)
            for each in failed:
                if self.abandoned or self._stopping.is_set():
                    return
                heard()
                write_backs.try_again(conn, self._statement, each)
            if self.abandoned or self._stopping.is_set() or not (untried or failed):
                return
