"""How a delete reaches from the rows of one table to those of another."""

from dataclasses import dataclass, field
from string.templatelib import Template
from typing import Literal

from daybook.common.sql import joined, raw
from daybook.retention.catalog.tables import Reference, Table
from daybook.retention.selection.tombstones import Tombstone

type Effect = Literal["delete", "tombstone", "update", "block"]
TAKING = ["delete", "tombstone"]


@dataclass(frozen=True)
class Edge:
    reference: Reference
    parent: Table
    child: Table
    effect: Effect
    is_declared: bool = False
    """Under `delete_with`, so it is Daybook that takes the child."""
    condition: str | None = None
    """A `join`. Its reference then has no child columns, and the parent's are those that it may read."""
    reads_other_rows: bool = False
    """Whether its `join` reads more than the parent and the child."""
    tombstone: Tombstone = field(default_factory=Tombstone)

    @property
    def takes(self) -> bool:
        """Whether the child goes or is tombstoned, so that it has evidence and edges of its own."""
        return self.effect in TAKING

    @property
    def parent_names(self) -> list[str]:
        return ["tableoid", *self.reference.parent_columns]

    @property
    def is_indexed(self) -> bool:
        """Whether one row's children can be looked up without reading their table."""
        return self.reference.index == "whole"

    def join(self, parent: str, child: str) -> Template:
        equal, rest = self.tests([t"{parent:i}.{name:i}" for name in self.parent_names], child)
        return joined(" and ", [*equal, *rest])

    def tests(self, parent: list[Template], child: str) -> tuple[list[Template], list[Template]]:
        """The equalities that tie a child to the values of `parent_names`, and what else must be true.

        A `join` reads the parent by its name instead.
        """
        rest = [t"not {self.tombstone.is_set:q}"] if self.tombstone else []
        if self.condition:
            return [t"(\n{raw(self.condition):q}\n)"], rest
        pairs = list(zip(parent[1:], self.reference.child_columns, strict=True))
        if self.reference.has_period:
            ours, theirs = pairs.pop()
            rest.append(t"{ours:q} && {child:i}.{theirs:i}")
        if partitions := self.reference.parent_partitions:
            rest.append(t"{parent[0]:q} = any({partitions:l}::oid[])")
        if self.child.inheritors and not self.is_declared:
            # A foreign key is not inherited.
            rest.append(t"{child:i}.tableoid = {self.child.oid:l}::oid")
        return [t"{ours:q} = {child:i}.{theirs:i}" for ours, theirs in pairs], rest


def parent_alias(parent: Table, child: Table) -> str:
    """What a `join` calls the parent."""
    return "parent" if parent.name == child.name else parent.name


def reachable(edges: list[Edge], start: Table) -> list[Edge]:
    """The edges that a delete from this table leads to, nearest first."""
    tables, found = [start], []
    for table in tables:
        for edge in edges:
            if edge.parent is table:
                found.append(edge)
                if edge.takes and not any(edge.child is known for known in tables):
                    tables.append(edge.child)
    return found
