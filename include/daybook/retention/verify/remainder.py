"""What is eligible after a run. The run answers for what was eligible when it swept."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from psycopg import errors

from daybook.common.sql import any_of
from daybook.ledger.database import Connection
from daybook.ledger.retention import evidence_search, failures, holds
from daybook.ledger.runs import Run
from daybook.retention.report.tallies import Tally, tally_eligible, tally_objects, tally_rows
from daybook.retention.selection import unowned
from daybook.retention.selection.preflight import Plan
from daybook.retention.selection.protection import Protection
from daybook.retention.selection.row_scan import RowScan
from daybook.retention.selection.target import Target
from daybook.retention.transactions import SETTINGS, reading

QUICK_LOOK_MS = 1000


@dataclass(frozen=True)
class Remainder:
    eligible: Tally
    owed: Tally
    """Those that should have gone. The others have become eligible since."""


def remainder(conn: Connection, plan: Plan, run: Run) -> Remainder:
    assert run.cutoff and run.logical_day
    left, owed = Tally(), Tally()
    look = run.detail.get("look") if run.detail.get("swept") == "done" else None
    if target := plan.target:
        with reading(conn, plan.setup):
            left = owed = tally_eligible(conn, RowScan(target, Protection.load(conn)))
            if left.count and look:
                owed = _owed_rows(conn, target, run, left, look)
        left.oldest = left.oldest and target.age.instant(left.oldest)
    if before := unowned.removal_cutoff(plan):
        files = tally_objects(unowned.survey(conn, plan, before))["eligible"]
        left = _together(left, files)
        if not look or failures.of_run(conn, run.id, 1, ["store"]):
            owed = _together(owed, files)
    return Remainder(left, owed)


def oldest_eligible(conn: Connection, plan: Plan, run: Run) -> datetime | None:
    """For a run that is stopping, so it is None where that takes long to find. Call in a transaction."""
    assert run.cutoff
    if target := plan.target:
        with suppress(errors.QueryCanceled), conn.transaction(force_rollback=True):
            conn.execute(f"{SETTINGS}{plan.setup}set local statement_timeout = {QUICK_LOOK_MS}".encode())
            oldest = tally_eligible(conn, RowScan(target, Protection.load(conn))).oldest
            return oldest and target.age.instant(oldest)
    return None


def _owed_rows(conn: Connection, target: Target, run: Run, left: Tally, look: dict[str, str]) -> Tally:
    assert run.cutoff
    came_back = evidence_search.by_key(conn, evidence_search.Scope(run.name, run_id=run.id), left.sample)
    released, protection = holds.released_since(conn, look["at"]), Protection.load(conn)
    if came_back and not released:
        return left
    tests = [target.was_given_up(run.id)]
    # Where nothing but the row itself decides, one that nobody has written since was eligible then too.
    conditions = [target.version.rule.where, *(group.condition for group in protection.on(target.table))]
    unchanged = t"age({target.table.name:i}.xmin) > age({look['xid']:l}::xid8::xid)"
    last = target.last_rows
    if not (any(conditions) or target.cascade.edges or released):
        if not target.reads_other_rows:
            tests.append(unchanged)
        elif last and isinstance(last.count, int) and not replace(target, last_rows=None).reads_other_rows:
            # So was one that enough such rows are newer than.
            beyond = last.beyond(t"{target.counted:q} and {unchanged:q}", target.old, is_everywhere=True)
            tests.append(t"{unchanged:q} and {beyond:q}")
    scan = RowScan(target, protection)
    return tally_rows(conn, target, t"{scan.eligible:q} and coalesce({any_of(tests):q}, false)", scan.rows)


def _together(rows: Tally, files: Tally) -> Tally:
    return Tally(rows.count + files.count, rows.oldest or files.oldest, None, rows.sample + files.sample)
