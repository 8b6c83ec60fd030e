"""Passes over a table's old rows, until nothing is left of what was eligible at the last look."""

import time
from dataclasses import replace
from string.templatelib import Template

from daybook.ledger.database import Connection, scalar
from daybook.retention.purge.objects import ObjectPurger, settle_claims
from daybook.retention.purge.parent_order import RankedPurger, is_ranked_once, ranges_by_parent
from daybook.retention.purge.ranges import Cursor
from daybook.retention.purge.rows import RowPurger
from daybook.retention.purge.session import PurgeSession
from daybook.retention.purge.walks import walk
from daybook.retention.selection.row_scan import RowScan
from daybook.retention.selection.target import EVERY_ROW, Target

# Up to this many rows are remembered by key, so that rows which become eligible later keep no run going.
MOST_REMEMBERED = 20_000


class TablePasses:
    def __init__(self, conn: Connection, session: PurgeSession, target: Target) -> None:
        self._conn, self._session, self._target = conn, session, target
        self._purger = (ObjectPurger if session.plan.storages else RowPurger)(session, target)

    def run(self, cursor: Cursor) -> bool:
        """False where it gave up on locked rows."""
        conn, session, target = self._conn, self._session, self._target
        if is_ranked_once(target) and not session.plan.storages:
            # Only the first pass: where the application keeps updating a last row, no list of places holds.
            self._expect_scans_of(replace(target, last_rows=None))
            RankedPurger(session, target).take_all(conn, ranges_by_parent(conn, session, target), False)
            self._expect_scans_of(target)
        else:
            self._expect_scans_of(target)
            self._take(target.old, cursor)
        blocked = self._blocked_by_own_rows()
        while self._revisit():
            # Each level of rows that refer to each other is freed by the one below.
            if not blocked or (still := self._blocked_by_own_rows()) >= blocked:
                return True
            blocked = still
        return False

    def _revisit(self) -> bool:
        """Takes rows that were locked, or that became eligible behind the cursor."""
        conn, session = self._conn, self._session
        patience = session.tuning.lock_patience.total_seconds()
        owed, remembered, fewest, give_up_at = EVERY_ROW, False, None, 0.0
        while True:
            all_settled = settle_claims(conn, session, self._target)
            scan = RowScan(self._target, session.gate.reload_holds(conn), owed)
            given_up = self._target.was_given_up(session.run.id)
            wanted = t"{scan.eligible:q} and not {given_up:q}"
            remaining = self._count(scan, wanted)
            # A claimed row that was locked just now may have become young since, and its claim is still open.
            if all_settled and not remaining:
                return True
            if not remembered and remaining <= MOST_REMEMBERED:
                keys = t"select array(select {self._target.key:q} from {scan.rows:q} where {wanted:q})"
                with session.gate.reading(conn):
                    owed, remembered = self._target.among(scalar(conn, keys)), True
            if fewest is None or remaining < fewest:
                fewest, give_up_at = remaining, time.monotonic() + patience
            elif time.monotonic() >= give_up_at:
                return False
            else:
                session.throttle.wait("locks", min(0.5, patience))
            # One batch at a time, since batches that share an object make each other wait.
            self._take(
                self._purger.untried(session.gate.protection, owed),
                Cursor(None, movable=False),
                one_at_a_time=True,
            )

    def _take(self, wanted: Template, cursor: Cursor, one_at_a_time: bool = False) -> None:
        ranges = walk(self._conn, self._session, self._target, wanted, cursor)
        self._purger.take_all(self._conn, ranges, one_at_a_time)

    def _expect_scans_of(self, target: Target) -> None:
        if target.scans_for_each_batch:
            self._session.pace.expect_a_scan()

    def _blocked_by_own_rows(self) -> int:
        target, session = self._target, self._session
        if not target.waits_for_own_rows:
            return 0
        scan = RowScan(target, session.gate.reload_holds(self._conn))
        return self._count(scan, t"{scan.old:q} and {scan.reason:q} = 'referenced'")

    def _count(self, scan: RowScan, wanted: Template) -> int:
        with self._session.gate.reading(self._conn):
            # A count can step over the rows that just went in parallel, which a search for one cannot.
            return int(scalar(self._conn, t"select count(*) from {scan.rows:q} where {wanted:q}"))
