"""Guards that a delete reaches no further than the preflight saw and the policy names."""

from collections import Counter
from collections.abc import Collection, Sequence
from string.templatelib import Template

from psycopg import errors

from daybook.common.errors import DaybookError, NeedsPerson
from daybook.common.sql import joined
from daybook.ledger.database import Connection, one, queries, scalar
from daybook.ledger.retention import erasures
from daybook.retention.catalog.tables import Table, read_table
from daybook.retention.purge.removal import Removed
from daybook.retention.selection.cascade import Cascade
from daybook.retention.selection.edges import Edge, parent_alias
from daybook.retention.selection.protection import Protection
from daybook.retention.selection.target import Target
from daybook.retention.selection.walk_sql import found_at

SQL = queries(__file__)


def require_same_schema(conn: Connection, target: Target) -> None:
    """Call after the delete, whose locks keep the answer true until the commit."""
    if scalar(conn, target.shape_query) != target.shape:
        raise DaybookError(
            f"a foreign key, trigger or column around {target.table.label} changed during the run, "
            "so the batch was undone. Run again."
        )


def lock_cascade(conn: Connection, cascade: Cascade, condition: Template, most: int | None = None) -> int:
    """Lock what the locked rows reach, until no more can be added below them.

    Returns how many rows that is. At `most` it gives up, with only some of them locked.
    """
    if not cascade.changes:
        return 0
    if cascade.is_looked_up:
        rows, locks = cascade.below(condition, lock=True), []
    else:
        rows = cascade.reached_from(cascade.roots(condition))
        locks = [
            t"(select count(*) from (select from {table.id:i} where"
            t" {found_at(table, t'select rel, tid from daybook_rows where node = {table.oid:l}::oid'):q}"
            t" for update nowait) daybook_locked)"
            for table in cascade.changes
        ]
    statement = (
        t"with daybook_rows as (select daybook_walk.* from {rows:q} limit {most:l})"
        t" select count(*), concat({joined(', ', [t'sum(hashtid(tid) + rel::bigint)', *locks]):q}) as places"
        t" from daybook_rows"
    )
    earlier, latest = None, one(conn, statement)
    while (cascade.is_deep or locks) and latest != earlier and latest["count"] != most:
        earlier, latest = latest, one(conn, statement)
    return int(latest["count"])


def count_leaves(
    conn: Connection, cascade: Cascade, leaves: Sequence[Edge], condition: Template, most: int
) -> int:
    """Up to `most`. They need no lock, since they decide nothing and a DELETE says which it took."""
    rows = joined(
        " union all ",
        (
            t"select from ({cascade.roots(condition):q}) {parent:i}, lateral (select from {edge.child.id:i}"
            t" where {edge.join(parent, edge.child.name):q} offset 0) daybook_leaf"
            for edge in leaves
            for parent in [parent_alias(edge.parent, edge.child)]
        ),
    )
    return int(scalar(conn, t"select count(*) from ({rows:q} limit {most:l}) daybook_rows")) if leaves else 0


def require_all_taken(removed: Removed) -> None:
    """A child by a `join` can appear and change again after the others were locked."""
    if not removed.took_all:
        raise errors.SerializationFailure("a row of the cascade changed while it was being taken")


def require_still_requested(conn: Connection, target: Target, run_id: int, keys: Collection[str]) -> None:
    """For a claim or a step. While that is unsettled, its request can no longer be withdrawn."""
    if target.requests and erasures.begin(conn, target.version.policy, run_id, keys) < len(keys):
        raise errors.SerializationFailure("a request was withdrawn just as its erasure began")


def deleted_so_far(conn: Connection, target: Target) -> Counter[int]:
    """The catalog cannot say what a trigger deletes, but the transaction's own counters can."""
    above = {oid: table.oid for table in (*target.cascade.changes, target.table) for oid in table.inheritors}
    deleted = Counter[int]()
    for row in conn.execute(SQL["deleted_so_far"]) if target.triggers else ():
        deleted[above.get(row["oid"]) or row["oid"]] += int(row["rows"])
    return deleted


def deleted_by_triggers(
    conn: Connection, target: Target, protection: Protection, before: Counter[int], removed: Removed
) -> list[tuple[Table, int]]:
    """How many rows went that the evidence does not name. It raises unless the policy allows them."""
    if not target.triggers:
        return []
    recorded = Counter({target.table.root_oid: 0 if target.tombstone else removed.count})
    for child, count in zip(target.cascade.deletes_from, removed.cascaded, strict=True):
        recorded[child.root_oid] += count
    deleted, allowed = deleted_so_far(conn, target) - before, []
    for oid in recorded - deleted:
        raise NeedsPerson(
            f"a trigger keeps rows of {read_table(conn, oid).label} that the cascade should delete, "
            "so the batch was undone. Change the trigger, or exclude their parents with where."
        )
    for oid, count in (deleted - recorded).items():
        table = read_table(conn, oid)
        if (
            table.oid not in {listed.root_oid for listed in target.listed}
            or table.oid == target.table.root_oid
        ):
            problem = "List it under cascade" if table.oid != target.table.root_oid else "Change the trigger"
        elif (
            protection.on(table)
            or target.cascade.owns_objects.get(table.oid)
            or target.version.rule.archive
            or any(owning.table.root_oid == table.oid for owning in target.owning.values())
        ):
            problem = "Holds, objects and archives cannot be followed through a trigger; use a foreign key"
        else:
            allowed.append((table, count))
            continue
        raise NeedsPerson(
            f"a trigger deletes other rows, from {table.label}, so the batch was undone. {problem}."
        )
    return allowed
