"""Counts of records by reason code, each with its oldest, its newest and a few keys."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from string.templatelib import Template

from daybook.common.text import printable
from daybook.ledger.database import Connection, Row
from daybook.retention.catalog.expressions import Computed
from daybook.retention.catalog.keys import key_text
from daybook.retention.policy.surge import ALWAYS_ALLOWED
from daybook.retention.selection.ages import NoAge
from daybook.retention.selection.row_scan import RowScan
from daybook.retention.selection.target import Target
from daybook.stores.interface import Entry

SAMPLE = 5
# Every tenant that could meet the surge brake is listed, and the largest of the others.
TENANTS_LISTED = 200


@dataclass
class Tally:
    count: int = 0
    oldest: datetime | None = None
    newest: datetime | None = None
    sample: list[str] = field(default_factory=list)
    bytes: int | None = None

    def add(self, entry: Entry) -> None:
        self.bytes = (self.bytes or 0) + entry.size
        self.add_record(entry.key, entry.modified)

    def add_record(self, key: str, age: datetime | None) -> None:
        self.count += 1
        if age and (not self.oldest or age < self.oldest):
            self.oldest = age
        if age and (not self.newest or age > self.newest):
            self.newest = age
        if len(self.sample) < SAMPLE:
            self.sample.append(printable(key))


@dataclass(frozen=True)
class TenantSplit:
    """Eligible rows by tenant."""

    largest: dict[str, int] = field(default_factory=dict)
    not_listed: int = 0


def tally_objects(surveyed: Iterable[tuple[Entry, str]]) -> dict[str, Tally]:
    tallies = defaultdict[str, Tally](Tally)
    for entry, reason in surveyed:
        tallies[reason].add(entry)
    return tallies


def tally_rows(conn: Connection, target: Target, condition: Template, rows: Template | None = None) -> Tally:
    groups = _groups(conn, target, rows or t"{target.table.id:i}", condition, t"'all'::text")
    return _tallies(conn, target, groups).get("all", Tally())


def tally_eligible(conn: Connection, scan: RowScan) -> Tally:
    return tally_rows(conn, scan.target, scan.eligible, scan.rows)


def tally_undated(
    conn: Connection, target: Target, condition: Template, reason: Template
) -> dict[str, Tally]:
    return _tallies(
        conn, target, _groups(conn, target, t"{target.table.id:i}", condition, reason, dated=False)
    )


def tally_reasons(conn: Connection, scan: RowScan) -> tuple[dict[str, Tally], TenantSplit]:
    """Both at once, so that the old rows are judged only once."""
    target, split = scan.target, TenantSplit()
    tenant = target.tenant_text if target.tenant else None
    if isinstance(target.tenant, Computed):
        # Its SQL may fail on the rows that `where` leaves out.
        tenant = t"case when {scan.reason:q} = 'eligible' then {tenant:q} end"
    groups = _groups(conn, target, scan.rows, scan.old, scan.reason, tenant)
    for group in groups:
        if largest := group["largest"]:
            split = TenantSplit(
                {name: int(count) for name, count in largest}, group["tenants"] - len(largest)
            )
    return _tallies(conn, target, groups), split


def _groups(
    conn: Connection,
    target: Target,
    rows: Template,
    condition: Template,
    reason: Template,
    tenant: Template | None = None,
    dated: bool = True,
) -> list[Row]:
    dated = dated and not isinstance(target.age, NoAge)
    oldest, newest = (target.age.stored(end) if dated else t"null" for end in (t"first", t"last"))
    # Where reasons take a join to find, it is done once.
    is_cheap = target.cascade.is_indexed and not target.last_rows
    is_kept = not is_cheap and (dated or isinstance(target.age, NoAge))
    # Starting at a group's oldest row, in index order, spares a second pass over the table. With no index,
    # any order would take one.
    is_in_order = dated and not is_kept and target.age.column.quoted in target.table.indexed
    start = t" and age between first and last order by age" if is_in_order else t""
    # A digest finds its record in the evidence only if both are of the same columns.
    key = key_text(target.evidence_key) if target.masks(target.evidence_key) else target.key
    # A reason that depends on the age looks like a group for each row, and the planner would sort them.
    fence = t" offset 0" if target.period else t""
    listed = t"greatest({TENANTS_LISTED:l}, count(*) filter (where count > {ALWAYS_ALLOWED:l}))::integer"
    return conn.execute(
        t"with daybook_rows as {t'materialized' if is_kept else t'not materialized':q}"
        t" (select {reason:q} as reason, {target.age.column.sql:q} as age, {key:q} as key,"
        t" {tenant or t"''::text":q} as tenant from {rows:q} where {condition:q})"
        t" select code, count, {oldest:q} as oldest, {newest:q} as newest, array(select key from daybook_rows"
        t" where reason = code{start:q} limit least({SAMPLE:l}, count)) as sample, tenants, largest"
        t" from (select code, sum(count)::bigint as count, min(first) as first, max(last) as last,"
        t"  count(*) as tenants, (array_agg(array[tenant, count::text] order by count desc, tenant)"
        t"  filter (where code = 'eligible'))[1:{listed if tenant else t'0':q}] as largest"
        t"  from (select reason as code, tenant, count(*), min(age) as first, max(age) as last"
        t"   from (select * from daybook_rows{fence:q}) daybook_rows group by reason, tenant) daybook_tenants"
        t"  group by code) daybook_groups"
    ).fetchall()


def _tallies(conn: Connection, target: Target, groups: list[Row]) -> dict[str, Tally]:
    tallies = {}
    for group in groups:
        ends = (group[end] and target.age.shown(group[end]) for end in ("oldest", "newest"))
        sample = target.masked(conn, group["sample"])
        tallies[group["code"]] = Tally(group["count"], next(ends), next(ends), sample)
    return tallies
