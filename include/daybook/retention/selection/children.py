"""Finds a policy's edges: the database's own foreign keys, and the children under `delete_with`."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from daybook.common.errors import Refused, check_each
from daybook.ledger.database import Connection
from daybook.retention.catalog.expressions import at_instant
from daybook.retention.catalog.identity import no_identity, with_identity
from daybook.retention.catalog.tables import Table, find_table, read_table, references_to
from daybook.retention.policy.parts import Child
from daybook.retention.policy.rule import Rule
from daybook.retention.selection import joins
from daybook.retention.selection.edges import Edge, Effect, parent_alias, reachable
from daybook.retention.selection.tombstones import Tombstone, bind_tombstone

_EFFECTS: dict[str, Effect] = {"c": "delete", "n": "update", "d": "update", "a": "block", "r": "block"}


@dataclass(eq=False)
class _Declared:
    written: Child
    table: Table
    tombstone: Tombstone
    joined: Edge | None = None

    def taking(self, edge: Edge) -> Edge:
        effect: Effect = "tombstone" if self.tombstone else "delete"
        return replace(edge, effect=effect, is_declared=True, tombstone=self.tombstone)


def trace(conn: Connection, root: Table, rule: Rule, now: datetime, timezone: str | None) -> list[Edge]:
    if rule.tombstone and not rule.delete_with:
        return []
    return _Tracer(conn, root, rule.delete_with, bool(rule.tombstone), now, timezone).edges()


def own_edges(conn: Connection, root: Table) -> list[Edge]:
    """Those of a plain DELETE."""
    return _Tracer(conn, root, [], False, datetime.now(UTC), None).edges()


class _Tracer:
    def __init__(
        self,
        conn: Connection,
        root: Table,
        children: list[Child],
        is_tombstone: bool,
        now: datetime,
        timezone: str | None,
    ) -> None:
        self._conn, self._root, self._now, self._timezone = conn, root, now, timezone
        self._tables, self._taken = {root.oid: root}, [root]
        self._declared = check_each(self._declare, children)
        self._tombstoned = {each.table.oid for each in self._declared if each.tombstone}
        if is_tombstone:
            self._tombstoned.add(root.oid)
        self._deleted = {each.table.oid for each in self._declared if not each.tombstone}
        if not is_tombstone:
            self._deleted.add(root.oid)

    def edges(self) -> list[Edge]:
        keys = self._foreign_keys()
        followed = check_each(lambda each: self._links(each, keys), self._declared)
        declared = [
            each.taking(edge) for each, links in zip(self._declared, followed, strict=True) for edge in links
        ]
        # A row that is already a tombstone is still the database's to clear.
        replaced = [
            edge.reference for edge in declared if not (edge.tombstone and edge.reference.on_delete in "nd")
        ]
        own = [
            edge
            for edge in keys
            if edge.parent.oid not in self._tombstoned
            and not any(edge.reference is each for each in replaced)
        ]
        edges = reachable([*declared, *own], self._root)
        check_each(lambda each: self._require_reached(each, edges), self._declared)
        self._require_one_fate(edges)
        return edges

    def _declare(self, written: Child) -> _Declared:
        found = find_table(self._conn, written.table)
        if found.kind not in ("r", "p"):
            raise Refused(f"{found.label} under delete_with is a view or a foreign table. Name a table.")
        if found.oid not in self._tables:
            self._tables[found.oid] = with_identity(self._conn, found, written.identity)
        table = self._tables[found.oid]
        if written.tombstone and not table.key_names:
            raise no_identity(table)
        return _Declared(
            written, table, bind_tombstone(self._conn, table, written.tombstone, self._now, self._timezone)
        )

    def _foreign_keys(self) -> list[Edge]:
        """Those that point at any table which the policy might take rows from. It also finds the joins."""
        taken, keys = self._taken, list[Edge]()
        by_key = {each.table.oid for each in self._declared if not each.written.join}
        for parent in taken:
            found = self._keys_to(parent)
            keys += found
            is_deleted = parent.oid not in self._tombstoned
            reached = [
                e.child for e in found if e.child.oid in by_key or (is_deleted and e.effect == "delete")
            ]
            reached += [each.table for each in self._declared if self._join(each, parent)]
            for table in reached:
                if not any(table is known for known in taken):
                    taken.append(table)
        return keys

    def _keys_to(self, parent: Table) -> list[Edge]:
        edges = []
        for reference in references_to(self._conn, parent):
            if reference.child_oid not in self._tables:
                self._tables[reference.child_oid] = read_table(self._conn, reference.child_oid)
            child, effect = self._tables[reference.child_oid], _EFFECTS[reference.on_delete]
            if lacking := set(reference.parent_columns) - {column.name for column in parent.columns}:
                raise Refused(
                    f"{reference.name} refers to {min(lacking)}, which only a table that inherits from "
                    f"{parent.label} has. Write a policy for each table."
                )
            # Rows of the policy's own table go by their own age, so a parent waits for them.
            # It also waits where the database would leave its children behind.
            if (effect == "delete" and child.root_oid == self._root.root_oid) or not reference.acts:
                effect = "block"
            edges.append(Edge(reference, parent, child, effect))
        return edges

    def _join(self, declared: _Declared, parent: Table) -> bool:
        """Whether its `join` turns out to hang on this table."""
        if declared.joined or not declared.written.join:
            return False
        condition, child = at_instant(declared.written.join, self._now), declared.table
        if joins.ties(self._conn, condition, parent, child):
            reference = joins.as_reference(self._conn, condition, parent, child)
            reads_more = joins.reads_other_rows(self._conn, condition, parent, child)
            declared.joined = Edge(
                reference, parent, child, "delete", condition=condition, reads_other_rows=reads_more
            )
        return declared.joined is not None

    def _links(self, declared: _Declared, keys: list[Edge]) -> list[Edge]:
        """The edges by which the application would find this child."""
        child, written = declared.table, declared.written
        if written.join:
            if not declared.joined:
                condition = at_instant(written.join, self._now)
                raise Refused(joins.why_no_parent(self._conn, condition, child, self._taken))
            return [declared.joined]
        keys = [edge for edge in keys if edge.child is child]
        if not keys:
            raise _unreached(child, self._root)
        if written.by:
            return [edge for name in written.by for edge in _by_column(keys, child, name)]
        marked = {column.name for column in declared.tombstone.marks}
        if cleared := [edge for edge in keys if marked & set(edge.reference.child_columns)]:
            return cleared
        # A row that is kept as a tombstone keeps what hangs on it, unless nothing else leads there.
        keys = [
            edge for edge in keys if edge.parent is self._root or edge.parent.oid not in self._tombstoned
        ] or keys
        keys = [edge for edge in keys if edge.reference.on_delete not in "nd"] or keys
        if len(keys) == 1:
            return keys
        if owning := [edge for edge in keys if _owns(edge)]:
            return owning
        columns = ", ".join(
            sorted({edge.child.named(edge.reference.child_columns)[-1].quoted for edge in keys})
        )
        raise Refused(
            f"{child.label} has several foreign keys that may be null, "
            f"so it is not plain whose rows they are. "
            f"List those to follow, out of: `{{table: {child.label}, by: [{columns}]}}`."
        )

    def _require_reached(self, declared: _Declared, edges: list[Edge]) -> None:
        ours = [edge for edge in edges if edge.is_declared and edge.tombstone is declared.tombstone]
        if not ours:
            raise _unreached(declared.table, self._root)
        marked = {column.name for column in declared.tombstone.marks}
        for edge in ours:
            stays_linked = (
                edge.tombstone and not edge.condition and marked.isdisjoint(edge.reference.child_columns)
            )
            if (
                stays_linked
                and edge.parent.oid not in self._tombstoned
                and edge.reference.on_delete not in "nd"
            ):
                raise Refused(
                    f"the tombstones in {edge.child.label} would still refer to their parent "
                    f"({edge.reference.name}). Also set `{edge.reference.child_columns[-1]}: null`."
                )

    def _require_one_fate(self, edges: list[Edge]) -> None:
        deleted = self._deleted | {edge.child.oid for edge in edges if edge.effect == "delete"}
        for oid in self._tombstoned:
            kinds = [each.tombstone for each in self._declared if each.table.oid == oid]
            if oid in deleted or any(kind != kinds[0] for kind in kinds):
                raise Refused(
                    f"rows of {self._tables[oid].label} would be tombstoned, and also deleted or tombstoned "
                    "in another way. Give one tombstone that clears each foreign key, or none."
                )


def _owns(edge: Edge) -> bool:
    """A child that cannot exist without its parent. One that only mentions it may be someone else's."""
    columns = edge.child.named(edge.reference.child_columns)
    return edge.reference.on_delete == "c" or all(column.required for column in columns)


def _by_column(keys: list[Edge], child: Table, name: str) -> list[Edge]:
    column = child.column(name)
    if found := [edge for edge in keys if column.name in edge.reference.child_columns]:
        return found
    raise Refused(
        f"{child.label}.{column.quoted} has no foreign key to a table that this policy deletes from. "
        f"Use join."
    )


def _unreached(child: Table, root: Table) -> Refused:
    return Refused(
        f"no foreign key leads from {child.label} to a table that this policy deletes from. List the tables "
        f"between them too, or give a `join`, such as `{child.name}.owner_id = "
        f"{parent_alias(root, child)}.id`."
    )
