"""What a batch must lock before the statement that judges and deletes its rows.

A DELETE reads other rows as they were when it began, even after it has waited for a lock. So where other rows
decide, the locks come first.
"""

from string.templatelib import Template

from daybook.ledger.database import Connection, scalar
from daybook.retention.catalog.conditions import reads_only_its_row
from daybook.retention.catalog.expressions import reads_other_rows
from daybook.retention.purge import guards
from daybook.retention.selection import large_objects
from daybook.retention.selection.edges import Edge
from daybook.retention.selection.protection import Protection
from daybook.retention.selection.row_scan import RowScan
from daybook.retention.selection.target import Target

# The rows that one transaction may reach below its records: in all, and for each record.
MOST_BELOW, MOST_BELOW_EACH = 50_000, 20


class TooMuchBelow(Exception):
    pass


def most_below(records: int) -> int:
    return MOST_BELOW + MOST_BELOW_EACH * records


class BatchLocks:
    def __init__(self, target: Target) -> None:
        self._target = target
        self.each_row_matters = bool(target.triggers or large_objects.columns_at_risk(target))
        """Whether something must be looked at, row by row, before or after the delete."""
        self.left_to_the_delete = ["referenced"] if target.cascade.changes else []
        """What lies below is looked at once it is locked, and known not to be too much."""
        self._is_plain: dict[str, bool] = {}

    def are_needed(self, conn: Connection, protection: Protection) -> bool:
        target = self._target
        return (
            any(
                edge.is_declared or edge.reference.changes_rows or not edge.reference.acts
                for edge in target.cascade.edges
            )
            or target.reads_other_rows
            or not self._row_alone_decides(conn, protection)
        )

    def on_range(self, conn: Connection, protection: Protection, among: Template) -> tuple[Template, int]:
        """Locks all that may go, or raises. Returns a test for these rows, and their number."""
        table, last = self._target.table, self._target.last_rows
        is_ranked = ["among_last"] if last and last.within else []
        scan = RowScan(self._target, protection, among, self.left_to_the_delete + is_ranked)
        count = scalar(
            conn,
            t"select count(*) from (select from {scan.rows:q} where {scan.eligible:q}"
            t" for update of {table.name:i} nowait) daybook_locked",
        )
        return t"({among:q} and {self.is_ours:q})", int(count)

    @property
    def is_ours(self) -> Template:
        """True for a row that this transaction has locked outside any savepoint, since it bears its id."""
        # CASE keeps the planner from taking them for few.
        xmax = t"{self._target.table.name:i}.xmax"
        return t"case {xmax:q} when (select pg_current_xact_id()::xid) then true else false end"

    def below(
        self, conn: Connection, protection: Protection, locked: Template, most: int | None
    ) -> list[Edge]:
        """Locks what the rows reach, and raises at `most`. Returns the leaves, for one DELETE each."""
        cascade, leaves = self._target.cascade, self._leaves(protection)
        unlocked = leaves if leaves and self._decide_nothing(conn, protection) else []
        reached = guards.lock_cascade(conn, cascade.without(unlocked), locked, most)
        if most and reached + guards.count_leaves(conn, cascade, unlocked, locked, most) >= most:
            raise TooMuchBelow
        return leaves

    def _leaves(self, protection: Protection) -> list[Edge]:
        """A child's object makes that row matter too."""
        if self.each_row_matters:
            return []
        owners = {owning.table.root_oid for owning in self._target.owning.values()}
        leaves = self._target.cascade.plain_leaves(protection)
        return [edge for edge in leaves if edge.child.root_oid not in owners]

    def _decide_nothing(self, conn: Connection, protection: Protection) -> bool:
        """Whether no SQL of a user's can read the leaves."""
        target, cascade = self._target, self._target.cascade
        values = [
            None if target.requests else target.age.column,
            target.period and target.period.value,
            target.tenant,
            *target.objects.columns,
        ]
        return not (
            target.last_rows
            or target.owning_below
            or any(reads_other_rows(value) for value in values if value)
            or any(edge.reads_other_rows or cascade.protects(protection, edge) for edge in cascade.edges)
        ) and self._row_alone_decides(conn, protection)

    def _row_alone_decides(self, conn: Connection, protection: Protection) -> bool:
        table = self._target.table
        conditions = set(
            filter(None, [self._target.where, *(hold.condition for hold in protection.on(table))])
        )
        for condition in conditions.difference(self._is_plain):
            self._is_plain[condition] = reads_only_its_row(conn, table, condition)
        return all(self._is_plain[condition] for condition in conditions)
