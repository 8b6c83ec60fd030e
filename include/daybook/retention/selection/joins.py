"""A `join` under `delete_with`: the link between a parent and a child that have no foreign key."""

import re
from string.templatelib import Template

from daybook.common.errors import Refused
from daybook.common.sql import is_true, raw, with_parameters
from daybook.ledger.database import Connection
from daybook.retention.catalog.conditions import check_sql
from daybook.retention.catalog.parse_trees import behaviour_of
from daybook.retention.catalog.tables import Reference, Table
from daybook.retention.selection.edges import parent_alias

_ADVICE = (
    "A join reads the child and one parent, with the table's name before each column. "
    "For several parents, list the child once for each."
)


def ties(conn: Connection, condition: str, parent: Table, child: Table) -> bool:
    return _names(condition, parent, child) and not _fault(conn, condition, parent, child)


def why_no_parent(conn: Connection, condition: str, child: Table, tables: list[Table]) -> str:
    for table in tables:
        if _names(condition, table, child):
            return _fault(conn, condition, table, child) or ""
    alias = parent_alias(tables[0], child)
    return (
        f"the join `{condition}` names no table that this policy deletes from, so it could take every row of "
        f"{child.label}. Tie it to its parent, as in `{child.name}.owner_id = {alias}.id`."
    )


def as_reference(conn: Connection, condition: str, parent: Table, child: Table) -> Reference:
    if loose := _loose_part(conn, with_parameters(condition, {}).strip(), parent, child):
        raise Refused(
            f"the join `{condition}` must read both {parent.label} and {child.label} together. `{loose}` "
            "does not, so it could take another parent's children. Check the brackets around any OR."
        )
    return Reference(
        name="its join",
        child_oid=child.oid,
        on_delete="a",
        child_columns=[],
        parent_columns=[column.name for column in parent.columns if mentions(condition, column.name)],
        parent_partitions=None,
        cleared_columns=[],
        acts=True,
        has_period=False,
        index="whole" if _is_indexed(conn, condition, parent, child) else "none",
    )


def reads_other_rows(conn: Connection, condition: str, parent: Table, child: Table) -> bool:
    """Than the parent's and the child's."""
    return not behaviour_of(conn, _both(parent, child), is_true(condition)).reads_only_its_row


def _loose_part(conn: Connection, condition: str, parent: Table, child: Table) -> str | None:
    """A part that can make the join true without tying the child to its parent."""

    def is_whole(part: str) -> bool:
        return not _fault(conn, part, parent, child)

    # PostgreSQL does the parsing: a word parts the condition only where each side is one by itself.
    def sides(word: str) -> list[str]:
        for found in re.finditer(rf"(?i)\b{word}\b", condition):
            parts = [condition[: found.start()].strip(), condition[found.end() :].strip()]
            if all(map(is_whole, parts)):
                return parts
        return []

    def loose(part: str) -> str | None:
        return _loose_part(conn, part, parent, child)

    if either := sides("or"):
        return loose(either[0]) or loose(either[1])
    if both := sides("and"):
        return loose(both[0]) and loose(both[1])
    if condition.startswith("(") and condition.endswith(")") and is_whole(condition[1:-1]):
        return loose(condition[1:-1].strip())
    alone = (t"{child.id:i}", _aliased(parent, child))
    return None if all(_fault_in(conn, table, condition) for table in alone) else condition


def _fault(conn: Connection, condition: str, parent: Table, child: Table) -> str | None:
    return _fault_in(conn, _both(parent, child), condition)


def _both(parent: Table, child: Table) -> Template:
    return t"{_aliased(parent, child):q}, {child.id:i}"


def _fault_in(conn: Connection, tables: Template, condition: str) -> str | None:
    try:
        with conn.transaction():
            check_sql(conn, tables, condition, is_condition=True, advice=_ADVICE)
    except Refused as problem:
        return str(problem)
    return None


def _aliased(parent: Table, child: Table) -> Template:
    return t"{parent.id:i} {parent_alias(parent, child):i}"


def _is_indexed(conn: Connection, condition: str, parent: Table, child: Table) -> bool:
    """Whether the planner, if pressed, finds one parent's children by an index."""
    with conn.transaction(force_rollback=True):
        conn.execute("set local enable_seqscan = off")
        plan = conn.execute(
            t"explain (costs off) select from (select *"
            t" from {parent.id:i} offset 0) {parent_alias(parent, child):i},"
            t" lateral (select from {child.id:i} where (\n{raw(condition):q}\n) offset 0) daybook_children"
        ).fetchall()
    conditions = [line for row in plan if "Index Cond:" in (line := row["QUERY PLAN"])]
    # The plan gives a table's name only before the columns of the outer one.
    return any(re.search(r'[\w"]\.[^\W\d]|\."', re.sub(r"'[^']*'", "", line)) for line in conditions)


def _names(condition: str, parent: Table, child: Table) -> bool:
    return mentions(condition, parent_alias(parent, child), r'"?\s*\.')


def mentions(condition: str, name: str, then: str = r"(?!\w)") -> bool:
    return re.search(rf"(?i)(?<!\w){re.escape(name)}{then}", condition) is not None
