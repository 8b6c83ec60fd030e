"""Each policy's logical days and ticks, with those that never ran and what covers them."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from itertools import groupby

from daybook.common.text import instant
from daybook.ledger.database import Connection
from daybook.ledger.retention import history
from daybook.ledger.retention.history import LastOfDay, PastRun
from daybook.retention.policy.cutoff import day_of, start_of
from daybook.retention.policy.timing import Timing
from daybook.retention.policy.versions import Version

_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Schedule:
    """When one policy's runs were due."""

    timing: Timing
    until: datetime
    """A later tick may still get its run."""
    shares_dag: bool
    """Whether the DAG also wakes on other schedules."""
    dag_id: str

    def days(self, first: date) -> Iterator[date]:
        return (due.day for due in self.timing.due(start_of(first, self.timing.timezone), self.until))


@dataclass(frozen=True)
class Day:
    policy: str
    day: date
    state: str
    """verified, report-only, partial, failed, running or missed."""
    run: int | None
    covered_by: int | None = None
    """A later run that did this day's work, since its cutoff is later."""
    backfill: str | None = None
    """For a missed day that nothing covers: the command that runs it, and those missed with it."""
    deleted: int = 0
    ticks: int = 0
    """How many runs it has, where each tick has its own."""
    failed_ticks: int = 0
    missed_ticks: int = 0


@dataclass(frozen=True)
class MissedTicks:
    """One or more in a row."""

    policy: str
    first: datetime
    last: datetime
    count: int
    by_day: dict[date, int]
    covered_by: int | None
    backfill: str | None
    """Where nothing covers them: the command that runs them."""

    @property
    def span(self) -> str:
        if self.count == 1:
            return f"the tick at {instant(self.first)}"
        return f"{self.count:,} ticks from {instant(self.first)} to {instant(self.last)}"


def days(conn: Connection, version: Version, schedule: Schedule | None, since: date = date.min) -> list[Day]:
    """Oldest first, from the last day at or before `since` that covers all before it."""
    policy, schedule = version.policy, schedule if version.in_file else None
    start = history.last_done_day(conn, policy, since)
    ran = {
        run.logical_day: run
        for run in history.run_of_each_day(conn, policy, version.number, start or date.min)
    }
    applied_on = day_of(history.first_applied_at(conn, policy), version.timezone)
    first = start or min([*ran, applied_on + _DAY])
    has_ticks = any(run.ticks for run in ran.values())
    # A day's last run does not hide an earlier one that still needs a person.
    troubled = history.uncovered_runs(conn, policy, version.number) if has_ticks else []
    failed = {run.logical_day: run for run in troubled if run.tick and run.status == "failed"}
    found = {day: _ran(policy, run, failed.get(day, run)) for day, run in ran.items()}
    if not schedule:
        return list(found.values())

    gaps = missed_ticks(conn, version, schedule, first) if has_ticks else []
    ticks_missed = sum((Counter(gap.by_day) for gap in gaps), Counter[date]())
    without_run = set(schedule.days(first)) - ran.keys()
    if has_ticks and schedule.timing.by_tick and history.is_at_work(conn, policy):
        # Ticks wait for the run that is at work, also past midnight.
        without_run = {day for day in without_run if day < max(ran)}
    missed = history.covering_runs(conn, policy, without_run)
    for is_gap, together in groupby(sorted({*ran, *missed}), missed.__contains__):
        if is_gap:
            stretch = list(together)
            command = _days_command(version, schedule, stretch[0], stretch[-1])
            found |= {
                day: Day(policy, day, "missed", None, missed[day], None if missed[day] else command)
                for day in stretch
            }
    for gap in gaps:
        for day in gap.by_day.keys() & found.keys() if gap.backfill else ():
            if found[day].state != "failed":
                found[day] = replace(found[day], state="missed", covered_by=None, backfill=gap.backfill)
    return [replace(found[day], missed_ticks=ticks_missed[day]) for day in sorted(found)]


def missed_ticks(
    conn: Connection, version: Version, schedule: Schedule | None, since: date = date.min
) -> list[MissedTicks]:
    """Those that end on or after that day, oldest first."""
    if not (schedule and version.in_file):
        return []
    policy, timing, found = version.policy, schedule.timing, []
    for interval in history.intervals_without_run(conn, policy, version.number, since):
        if interval.next_day:
            end = interval.next_run or start_of(interval.next_day, timing.timezone)
        elif timing.by_tick and not history.is_at_work(conn, policy):
            end = schedule.until
        else:
            continue
        if (due := list(timing.due(interval.due, end))) and due[-1].day >= since:
            first, last, by_day = due[0].first, due[-1].last, {each.day: each.count for each in due}
            cover = history.run_covering_tick(conn, policy, due[-1].day, last)
            command = (
                None
                if cover
                else _command(schedule.dag_id, first, last, policy if schedule.shares_dag else None)
            )
            found.append(MissedTicks(policy, first, last, sum(by_day.values()), by_day, cover, command))
    return found


def follows_missed_tick(conn: Connection, version: Version, timing: Timing, tick: datetime) -> bool:
    before = timing.last_tick(tick - timedelta(seconds=1))
    intervals = history.intervals_without_run(
        conn, version.policy, version.number, day_of(before, timing.timezone)
    )
    return any(each.due <= before < (each.next_run or tick) for each in intervals)


def backfill_command(first: date, last: date, timezone: str, dag_id: str) -> str:
    """Airflow reads a bare date as its midnight, which would leave out the last day's run."""
    return _command(dag_id, start_of(first, timezone), start_of(last + _DAY, timezone) - timedelta(seconds=1))


def _ran(policy: str, totals: LastOfDay, run: PastRun) -> Day:
    state = "report-only" if run.status == "reported" else run.status
    failed = totals.failed if totals.ticks else 0
    return Day(
        policy, run.logical_day, state, run.id, run.covered_by, None, totals.deleted, totals.ticks, failed
    )


def _days_command(version: Version, schedule: Schedule, first: date, last: date) -> str:
    if not schedule.shares_dag:
        return backfill_command(first, last, version.timezone, schedule.dag_id)
    # Whole days would take in every tick of the other schedules.
    timezone = schedule.timing.timezone
    due = list(
        schedule.timing.due(start_of(first, timezone), min(start_of(last + _DAY, timezone), schedule.until))
    )
    return _command(schedule.dag_id, due[0].first, due[-1].last, version.policy)


def _command(dag_id: str, start: datetime, end: datetime, only: str | None = None) -> str:
    words = ["airflow", "backfill", "create", "--dag-id", dag_id]
    words += [
        "--from-date",
        start.isoformat(),
        "--to-date",
        end.isoformat(),
        "--reprocess-behavior",
        "completed",
    ]
    return shlex.join([*words, "--dag-run-conf", json.dumps({"policies": [only]})] if only else words)
