"""What a run would do, and why the rest stays. It changes nothing."""

from dataclasses import dataclass, field

import psycopg

from daybook.common.sql import any_of
from daybook.ledger.database import Connection, cause
from daybook.retention.report.shared_objects import count_below, count_sharing
from daybook.retention.report.tallies import Tally, tally_objects, tally_reasons, tally_undated
from daybook.retention.selection import unowned
from daybook.retention.selection.preflight import Plan
from daybook.retention.selection.protection import Protection
from daybook.retention.selection.reach import frozen_reach
from daybook.retention.selection.row_scan import RowScan
from daybook.retention.selection.target import Target
from daybook.retention.transactions import reading

REASONS = ("eligible", "held", "excluded", "referenced", "no_timestamp", "implausible_age", "shared_object")


@dataclass
class Report:
    reasons: dict[str, Tally]
    cascades: dict[str, int]
    """Rows that the eligible rows take along or change, by table."""
    orphans: Tally | None
    warnings: list[str]
    tenants: dict[str, int] = field(default_factory=dict)
    """Eligible rows by tenant, the largest first. Rows with no tenant are under an empty name."""
    tenants_not_listed: int = 0
    reach: list[str] = field(default_factory=list)
    """The tables that an approval on this report lets `cascade: all` and `delete_with` change."""

    @property
    def total(self) -> int:
        return self.reasons["eligible"].count + (self.orphans.count if self.orphans else 0)


def make_report(conn: Connection, plan: Plan) -> Report:
    report = Report({reason: Tally() for reason in REASONS}, {}, None, list(plan.warnings))
    if plan.target:
        report.reach = frozen_reach(plan.target)
        try:
            with reading(conn, plan.setup):
                _count_rows(conn, plan, plan.target, report)
        except (psycopg.DataError, psycopg.errors.CardinalityViolation) as error:
            raise plan.version.refusal(
                f"its SQL fails on some row: {cause(error)}. Mend that row, or make the SQL give null for it."
            ) from None
    if before := unowned.removal_cutoff(plan):
        tallies = tally_objects(unowned.survey(conn, plan, before))
        if plan.target:
            report.orphans = tallies["eligible"]
            report.reasons |= {"doubtful": tallies["doubtful"]} if "doubtful" in tallies else {}
        else:
            report.reasons |= tallies
    if implausible := report.reasons["implausible_age"].count:
        report.warnings.append(
            f"Rows with an age before 1901, in 1970 or after 9999: {implausible:,}. "
            "They stay, since it looks like a placeholder or another unit. "
            f"Check {'age_unit, and ' if plan.version.rule.age_unit else ''}what writes them."
        )
    return report


def _count_rows(conn: Connection, plan: Plan, target: Target, report: Report) -> None:
    protection = Protection.load(conn, plan.policies.has_ledger)
    eligible = target.eligible(protection)
    old, age = target.old, target.age
    scan = RowScan(target, protection)
    tallies, tenants = tally_reasons(conn, scan)
    report.reasons |= tallies
    report.tenants, report.tenants_not_listed = tenants.largest, tenants.not_listed
    # A row that the rule would leave at any age is no cause for alarm.
    obstacles = target.obstacles(protection, old)
    spared = any_of(obstacles[reason] for reason in ("tombstoned", "excluded") if reason in obstacles)
    undated = t"({age.missing:q} or {age.implausible:q} and not {spared:q})"
    reason = t"case when {age.missing:q} then 'no_timestamp' else 'implausible_age' end"
    report.reasons |= tally_undated(conn, target, undated, reason)
    referenced = report.reasons["referenced"].count
    if referenced and target.waits_for_own_rows:
        report.warnings.append(
            f"Rows of this table refer to each other. "
            f"Up to {referenced:,} referenced rows also go in this run, "
            "as those that refer to them do."
        )
    if not report.reasons["eligible"].count:
        return
    if plan.storage:
        leaving = {target.table.oid: target.has_no_use_for_objects(eligible, protection)}
        report.warnings += count_sharing(conn, plan.storage, target, eligible, leaving, report.reasons)
    report.warnings += count_below(conn, target, eligible)
    if changed := target.cascade.changes:
        roots = t"select {target.cascade.root_columns:q} from {scan.rows:q} where {scan.eligible:q}"
        by_oid = {row["node"]: row["count"] for row in conn.execute(target.cascade.counts(roots))}
        report.cascades = {table.label: by_oid.get(table.oid, 0) for table in changed}
