"""What about retention needs a person."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date, timedelta

from daybook.common.text import to_the_second
from daybook.ledger.alerts import Alert
from daybook.ledger.database import Connection
from daybook.ledger.retention import claims, decisions, erasures, failures, history
from daybook.ledger.retention.decisions import Decision
from daybook.ledger.retention.erasures import WaitingRequests
from daybook.ledger.retention.history import PastRun
from daybook.ledger.runs import Run
from daybook.ledger.states import BRAKED
from daybook.retention.audit.calendar import Schedule, days, missed_ticks
from daybook.retention.policy import brake
from daybook.retention.policy.versions import Version, current_versions

# A daily run that met its deadline has had its next turn by then.
PATIENCE = timedelta(hours=36)
# The usual legal limit is 30 days.
OVERDUE_AFTER = timedelta(days=25)
_CODES = {"verification": "failed_verification"} | dict.fromkeys(BRAKED, "surge")


def retention_alerts(conn: Connection, schedules: Mapping[str, Schedule]) -> Iterator[Alert]:
    for version in current_versions(conn).values():
        for alert in _about_policy(conn, version, schedules.get(version.policy)):
            yield replace(alert, job="retention", policy=version.policy)
    for waiting in erasures.waiting(conn, OVERDUE_AFTER):
        yield replace(_about_requests(waiting), job="retention", policy=waiting.policy)


def _about_requests(waiting: WaitingRequests) -> Alert:
    policy, count = waiting.policy, waiting.count
    which = f"{count:,}, such as request {', '.join(map(str, waiting.first_ids))}"
    if waiting.state == "erased":
        return Alert(
            "overdue_erasure",
            policy,
            f"Erasures whose policy has gone or lacks on_request, so no run writes their receipts: {which}.",
            f"Put the policy back, and run `daybook retention run --policy {policy}`.",
            count,
        )
    if waiting.state == "open" and not waiting.has_policy:
        return Alert(
            "overdue_erasure",
            policy,
            f"Erasure requests whose policy has gone or lacks on_request, so no run takes them: {which}.",
            "Put the policy back. Or make each again under another, "
            f"and run `daybook retention withdraw {policy} KEY`.",
            count,
        )
    if waiting.state == "open":
        return Alert(
            "overdue_erasure",
            policy,
            f"Erasure requests that have been open for {OVERDUE_AFTER.days} days: {which}. "
            f"The oldest was made at {to_the_second(waiting.since)}.",
            f"`daybook retention erasures {policy}` says what blocks each.",
            count,
        )
    return Alert(
        "erasure_not_found",
        policy,
        f"Erasure requests whose row went, or got another key, before it could be erased: {which}.",
        f"Check that nothing of theirs is left, then run `daybook retention acknowledge {policy}`.",
        count,
    )


def _about_policy(conn: Connection, version: Version, schedule: Schedule | None) -> Iterator[Alert]:
    policy = version.policy
    if lost := failures.lost_objects(conn, policy, 3):
        yield Alert(
            "lost_object",
            policy,
            f"Rows that stayed without their objects or children: {lost[0].total:,}. "
            + " ".join(f"{each.key}: {each.message}." for each in lost),
            f"Restore what you can, then run `daybook retention acknowledge {policy}`.",
            lost[0].total,
            run_id=lost[0].run_id,
        )
    if (claimed := claims.older_than(conn, policy, timedelta(hours=1))).batches:
        yield Alert(
            "unfinished_run",
            policy,
            f"Run {claimed.run_id} claimed records over an hour ago, and they are not settled.",
            f"With the policy in the file and approved, run `daybook retention run --policy {policy}`. "
            f"Or let them go with `daybook retention abandon {policy}`.",
            claimed.batches,
            run_id=claimed.run_id,
        )
    if version.in_file:
        uncovered = history.uncovered_runs(conn, policy, version.number)
        # After a revocation, nobody is waiting for the deleting to be finished.
        yield from _about_runs(
            conn, version, [run for run in uncovered if version.approval_id or not run.attempted]
        )
        yield from _about_approval(version, decisions.newest_first(conn, policy))
        yield from _about_ages(policy, history.latest_report(conn, policy, version.number))
        yield from _about_missed(conn, version, schedule)


def _about_missed(conn: Connection, version: Version, schedule: Schedule | None) -> Iterator[Alert]:
    if not (missed := [day for day in days(conn, version, schedule, date.max) if day.backfill]):
        return
    span = f"{missed[0].day} to {missed[-1].day}" if len(missed) > 1 else str(missed[0].day)
    unit, count, command = "day", len(missed), missed[-1].backfill
    if gaps := [gap for gap in missed_ticks(conn, version, schedule, missed[0].day) if gap.backfill]:
        span, unit, count, command = gaps[-1].span, "tick", gaps[-1].count, gaps[-1].backfill
    yield Alert(
        "missed_day",
        version.policy,
        f"No run for {span}, and no later run covers it.",
        f"Unpause the DAG, whose next run catches up. To give each {unit} its own run, then run: {command}",
        count,
    )


def _about_runs(conn: Connection, version: Version, troubled: list[PastRun]) -> Iterator[Alert]:
    policy = version.policy

    def again(run: PastRun) -> str:
        return f"`daybook retention run --policy {policy} {run.period_option}`"

    # A released brake waits for the next run, as any unfinished one does.
    verdict = brake.standing(conn, version)
    failed = [run for run in troubled if run.status == "failed" and (run.reason not in BRAKED or verdict)]
    for run in failed[-1:]:
        code = _CODES.get(run.reason or "", "failed_run")
        message = run.message
        if verdict and verdict.held_tenants and verdict.run.id == run.id:
            # Some of its tenants may have been released since.
            message = brake.tenant_objection(verdict.run, verdict.held_tenants)
        action = f"See `daybook runs {run.id}`, deal with the cause, then run {again(run)}."
        yield Alert(
            code,
            policy,
            f"Run {run.id} for {run.period}: {message}",
            action,
            len(failed),
            run_id=run.id,
        )
    told = {run.id for run in failed}
    old = [run for run in troubled if run.id not in told and run.age > PATIENCE]
    for run in old[:1]:
        problem = f"Run {run.id} for {run.period} is still unfinished ({run.reason or 'running'})."
        yield Alert(
            "unfinished_run",
            policy,
            problem,
            f"Run {again(run)}, or raise the policy's deadline.",
            len(old),
            run_id=run.id,
        )


def _about_ages(policy: str, run: Run | None) -> Iterator[Alert]:
    if run and (tally := run.detail["report"]["reasons"].get("implausible_age")) and tally["count"]:
        yield Alert(
            "implausible_age",
            policy,
            f"Rows whose age is before 1901, in 1970 or after 9999, so that they never go: "
            f"{tally['count']:,}, such as {', '.join(tally['sample'])}.",
            "Correct age_unit or those values, or exclude the rows with `where`. Each report checks again.",
            tally["count"],
            run_id=run.id,
        )


def _about_approval(version: Version, decided: list[Decision]) -> Iterator[Alert]:
    last = next((decision for decision in decided if decision.kind != "approve run"), None)
    if last and last.kind == "approve" and not version.approval_id:
        change = "removed and put back" if last.version == version.number else "edited"
        yield Alert(
            "awaiting_approval",
            version.policy,
            f"Version {last.version} was enforced, but the rule was {change}, so nothing is being deleted.",
            f"Read version {version.number}'s report, then run `daybook retention approve {version.policy}`.",
        )
