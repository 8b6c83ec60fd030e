"""Everything that deleting one row would touch."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from string.templatelib import Template
from typing import Self

from daybook.common.sql import any_of, joined
from daybook.retention.catalog.tables import Table
from daybook.retention.selection.edges import Edge, reachable
from daybook.retention.selection.protection import Protection
from daybook.retention.selection.tombstones import Tombstone
from daybook.retention.selection.walk_sql import Note, Walk, is_among

NOT_THE_ROOT = t"(daybook_walk.rel, daybook_walk.tid) <> (daybook_root.tableoid, daybook_root.ctid)"


@dataclass(frozen=True)
class Cascade:
    root: Table
    edges: list[Edge]
    owns_objects: Mapping[int, list[Template]]
    """By table: tests for a row through which some policy owns an object."""

    @property
    def deletes_from(self) -> list[Table]:
        return _children(edge for edge in self.edges if edge.effect == "delete")

    @property
    def takes_from(self) -> list[Table]:
        """The tables whose rows are deleted or tombstoned."""
        return _children(edge for edge in self.edges if edge.takes)

    @property
    def changes(self) -> list[Table]:
        return _children(self.changing)

    @property
    def changing(self) -> list[Edge]:
        return [edge for edge in self.edges if edge.effect != "block"]

    @property
    def taken_by_daybook(self) -> list[Table]:
        """Where the batch's own statement takes the rows. The database's cascades take the others."""
        if not any(edge.is_declared for edge in self.edges):
            return []
        # A plain foreign key may be checked before the cascade that would have taken its row.
        ours = {edge.child.oid for edge in self.edges if edge.is_declared or edge.effect == "block"}
        return [table for table in self.takes_from if table.oid in ours]

    def tombstone_of(self, table: Table) -> Tombstone:
        return next(
            (edge.tombstone for edge in self.edges if edge.takes and edge.child is table), Tombstone()
        )

    @property
    def is_deep(self) -> bool:
        taken = {table.oid for table in self.takes_from}
        return any(edge.parent.oid in taken for edge in self.edges)

    @property
    def is_indexed(self) -> bool:
        return all(edge.is_indexed for edge in self.edges)

    @property
    def is_looked_up(self) -> bool:
        """Whether an index leads to every row that changes."""
        return all(edge.is_indexed for edge in self.changing)

    @property
    def once_each(self) -> Template:
        """Follows SELECT on a walk. A row comes twice only by a `join`, or by two foreign keys."""
        reached = [self.root.root_oid, *(edge.child.root_oid for edge in self.changing)]
        is_tree = len(set(reached)) == len(reached) and not any(edge.condition for edge in self.edges)
        return t"" if is_tree else t"distinct on (daybook_walk.rel, daybook_walk.tid)"

    def beneath(self, edge: Edge) -> Self:
        """The cascade of the rows that this edge takes."""
        return replace(self, root=edge.child, edges=reachable(self.edges, edge.child))

    def without(self, edges: Sequence[Edge]) -> Self:
        return replace(self, edges=[edge for edge in self.edges if not any(edge is each for each in edges)])

    def plain_leaves(self, protection: Protection) -> list[Edge]:
        """The root's edges whose rows decide nothing and lead nowhere. One DELETE takes them."""
        # Where rows of the root's table go along, their children must be found by the walk.
        if any(table.root_oid == self.root.root_oid for table in self.takes_from):
            return []
        ends = Counter(table.root_oid for edge in self.edges for table in (edge.parent, edge.child))
        return [
            edge
            for edge in self.edges
            if (edge.parent is self.root and edge.effect == "delete" and ends[edge.child.root_oid] == 1)
            and (edge.is_indexed and not edge.reads_other_rows and "DELETE" not in edge.child.lacks)
            # The parents' keys pass through unnest, which takes an array or a composite apart.
            and all(column.category not in "AC" for column in self.root.named(edge.reference.parent_columns))
            and not (edge.child.row_security or self.protects(protection, edge))
        ]

    def protects(self, protection: Protection, edge: Edge) -> list[Template]:
        """Tests for a child that must stay as it is."""
        owned = self.owns_objects.get(edge.child.oid, []) if edge.takes else []
        is_held = edge.effect != "block" and protection.on(edge.child)
        return [protection.held(edge.child), *owned] if is_held else owned

    @property
    def blocked_directly(self) -> Template:
        """The part of `referenced` that takes one lookup, however much lies below the row."""
        root = self.root.name
        tests = []
        for edge in filter(self._is_direct, self.edges):
            other = t"(daybook_child.tableoid, daybook_child.ctid) <> ({root:i}.tableoid, {root:i}.ctid)"
            not_itself = t" and {other:q}" if edge.child.oid in self.root.family else t""
            tests.append(
                t"exists (select from {edge.child.id:i} daybook_child"
                t" where {edge.join(root, 'daybook_child'):q}{not_itself:q})"
            )
        return any_of(tests)

    def referenced(self, protection: Protection, among: Template) -> Template:
        """True for a root row whose delete would fail, or would touch a row that must stay as it is.

        The answer is right only for the rows that meet `among`.
        """
        walked = [edge for edge in self.edges if not self._is_direct(edge)]
        ends = [edge for edge in walked if edge.effect == "block" or self.protects(protection, edge)]
        edges = _leading_to(ends, walked)
        walk = Walk(self.root, edges, lambda edge: t"{any_of(self.protects(protection, edge)):q}::text")
        # A reference does not block where the same delete takes the referring row too.
        stays = (
            t"bool_or(daybook_walk.note::boolean)"
            t" or bool_or(daybook_walk.effect = 'block') and not bool_or(daybook_walk.effect = 'delete')"
        )
        tests = [self.blocked_directly]
        if not all(edge.is_indexed for edge in edges):
            blocked = t"select root_rel, root_tid from ({walk.by_joins(self.roots(among)):q}) daybook_walk"
            if any(edge.effect != "block" for edge in edges):
                blocked += t" group by root_rel, root_tid, rel, tid having {stays:q}"
            tests.append(is_among(self.root, t"select distinct * from ({blocked:q}) daybook_blocked"))
        elif edges:
            tests.append(
                t"exists (select from (select {self.root_columns:q}) daybook_root,"
                t" lateral ({walk.by_lookups():q}) daybook_walk where {NOT_THE_ROOT:q}"
                t" group by daybook_walk.rel, daybook_walk.tid having {stays:q})"
            )
        return any_of(tests)

    def counts(self, roots: Template) -> Template:
        """Rows (node, count): how many rows of each table go or change with these."""
        rows = self.reached_from(roots, stops_at_roots=True)
        return (
            t"select node, count(*) from (select {self.once_each:q} daybook_walk.node from {rows:q})"
            t" daybook_once group by node"
        )

    @property
    def root_columns(self) -> Template:
        """What `walk` needs of a root row."""
        return joined(", ", (t"{self.root.name:i}.{name:i}" for name in self.root_column_names))

    @property
    def root_column_names(self) -> list[str]:
        names = {
            name for edge in self.edges if edge.parent is self.root for name in edge.reference.parent_columns
        }
        return ["tableoid", "ctid", *sorted(names)]

    def roots(self, condition: Template) -> Template:
        return t"select {self.root_columns:q} from {self.root.id:i} where {condition:q}"

    def below(self, condition: Template, note: Note | None = None, lock: bool = False) -> Template:
        """A FROM list: the root rows that meet the condition, each with its `daybook_walk`."""
        return t"({self.roots(condition):q}) daybook_root, lateral ({self.walk(note, lock):q}) daybook_walk"

    def walk(self, note: Note | None = None, lock: bool = False) -> Template:
        """A `Walk` of each row that deleting `daybook_root` takes or changes."""
        return Walk(self.root, self.changing, note).by_lookups(lock)

    def reached_from(
        self, roots: Template, note: Note | None = None, stops_at_roots: bool = False
    ) -> Template:
        """A FROM item `daybook_walk`, with (root_rel, root_tid), by whichever way is quicker."""
        stops_at = t"select tableoid, ctid from ({roots:q}) daybook_roots" if stops_at_roots else None
        walk = Walk(self.root, self.changing, note, stops_at)
        if not self.is_looked_up:
            return t"({walk.by_joins(roots):q}) daybook_walk"
        return (
            t"(select daybook_root.tableoid as root_rel, daybook_root.ctid as root_tid, daybook_walk.*"
            t" from ({roots:q}) daybook_root, lateral ({walk.by_lookups():q}) daybook_walk"
            t" where {NOT_THE_ROOT:q}) daybook_walk"
        )

    def _is_direct(self, edge: Edge) -> bool:
        taken = self.takes_from
        blocks = edge.effect == "block" and edge.child not in taken
        return blocks and edge.parent is self.root and edge.parent not in taken and edge.is_indexed


def _children(edges: Iterable[Edge]) -> list[Table]:
    return list({edge.child.oid: edge.child for edge in edges}.values())


def _leading_to(ends: list[Edge], edges: list[Edge]) -> list[Edge]:
    """These edges, and the deletes that lead to either of their tables."""
    needed = list(ends)
    for end in needed:
        tables = (end.parent.root_oid, end.child.root_oid)
        needed += [
            edge
            for edge in edges
            if edge.takes and edge.child.root_oid in tables and not any(edge is known for known in needed)
        ]
    return needed
