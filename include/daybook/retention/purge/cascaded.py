"""The part of a batch's statement that takes the rows below its records, and writes their evidence."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from string.templatelib import Template

from daybook.common.sql import joined
from daybook.ledger.retention import events, evidence
from daybook.retention.catalog.expressions import Computed
from daybook.retention.catalog.keys import key_text
from daybook.retention.catalog.tables import Column, Table
from daybook.retention.purge import archive, evidence_keys
from daybook.retention.purge.object_notes import Notes, ObjectNotes
from daybook.retention.purge.staging import ArchiveFiles
from daybook.retention.selection.edges import Edge, parent_alias
from daybook.retention.selection.target import Target
from daybook.retention.selection.walk_sql import found_at


@dataclass(frozen=True)
class CascadedRows:
    """It reads `daybook_below`: a walk with `note`, and with the `place` of each row's record."""

    run_id: int
    target: Target
    archive_files: ArchiveFiles | None
    tables: list[Table]
    taken_here: list[Table]
    """The others are left to the database's cascades, which run when the statement ends."""
    notes: Notes
    leaves: Sequence[Edge] = ()
    """These are not in the walk. Each goes by a DELETE of its own, whose rows are its evidence."""

    def note(self, edge: Edge) -> Template:
        if not edge.takes:
            return t"null::text"
        fields = list(self._fields(edge.child).values())
        return fields[0] if len(fields) == 1 else t"to_json(array[{joined(', ', fields):q}])::text"

    def leaf_steps(self, roots: Template) -> Iterator[Template]:
        """`roots` is a SELECT of the records, in the order of their evidence."""
        for edge in self.leaves:
            child, names, parent = edge.child, edge.parent_names, parent_alias(edge.parent, edge.child)
            # The planner takes an array to be short, so it looks up each parent and never reads the table.
            arrays = joined(
                ", ", (t"array(select {name:i} from ({roots:q}) daybook_roots)" for name in names)
            )
            columns = joined(", ", (t"{name:i}" for name in names))
            parents = t"unnest({arrays:q}) with ordinality {parent:i} ({columns:q}, daybook_place)"
            fields = self._fields(child) | ({"key": evidence_keys.stored_key(child.key)} if child.key else {})
            returned = joined(", ", (t"{value:q} as {name:i}" for name, value in fields.items()))
            yield (
                t"{_taken(child):q} as (delete from {child.id:i} using {parents:q}"
                t" where {edge.join(parent, child.name):q}"
                t" returning {returned:q}, daybook_place::integer as place)"
            )

    def steps(self, links: Callable[[Table], dict[str, Template]]) -> list[Template]:
        """`links` gives the columns that tie a table's evidence to that of the records."""
        steps = []
        for table in self.tables:
            more = links(table) | {"parent_places": t"array_agg(place)"}
            if self.archive_files:
                more["archive_key"] = t"{self.archive_files.keys[table.oid]:l}"
            if self.target.cascade.tombstone_of(table):
                more["was_tombstoned"] = t"true"
            if notes := self._notes(table):
                more |= notes.recorded(self._rows(table))
            heading = evidence_keys.heading(self.target, self.run_id, "cascaded", table, table.key)
            steps.append(
                t"{evidence_of(table):q} as ({evidence.insertion(heading, self._rows(table), **more):q})"
            )
        return steps + [t"{_taken(table):q} as ({self._taking(table):q})" for table in self.taken_here]

    def results(self) -> list[Template]:
        def recorded(table: Table) -> Template:
            return t"coalesce((select records from {evidence_of(table):q}), 0)"

        ours = {table.oid for table in self.tables}
        deleted = (
            recorded(table) if table.oid in ours else t"0" for table in self.target.cascade.deletes_from
        )
        took_all = [
            t"{recorded(each):q} = (select count(*) from {_taken(each):q} where done)"
            for each in self.taken_here
        ]
        took_all += [notes.foresee(self._rows(each)) for each in self.tables if (notes := self._notes(each))]
        results = [
            t"array[{joined(', ', deleted):q}]::integer[] as cascaded",
            t"({joined(' and ', took_all, empty='true'):q}) as took_all",
        ]
        for table in self.tables:
            if self.archive_files:
                results.append(lines_of(table.oid, self._rows(table)))
            if self._is_published(table):
                is_tombstone = bool(self.target.cascade.tombstone_of(table))
                published = publishing(
                    self.run_id, self.target, self._rows(table), evidence_of(table), is_tombstone
                )
                results.append(t"({published:q}) as published")
        return results

    def _fields(self, table: Table) -> dict[str, Template]:
        fields = {"key": key_text(table.key) if table.key else t"null::text"}
        if self.archive_files:
            fields["line"] = archive.line(table)
        if notes := self._notes(table):
            fields["objects"] = t"{notes.of_row(self.target.owning[table.label].objects):q}::text"
        return fields | (event_fields(self.target) if self._is_published(table) else {})

    def _notes(self, table: Table) -> ObjectNotes | None:
        return self.notes.get(table.label, ObjectNotes()) if table.label in self.target.owning else None

    def _is_published(self, table: Table) -> bool:
        """The application hears of each row of the policy's own table, however it went."""
        return self.target.topic is not None and table is self.target.table

    def _rows(self, table: Table) -> Template:
        if any(edge.child is table for edge in self.leaves):
            return _taken(table)
        names = list(self._fields(table))
        fields = [t"note::json ->> {place:l} as {name:i}" for place, name in enumerate(names)]
        return (
            t"(select {joined(', ', fields) if names[1:] else t'note as key':q}, place"
            t" from daybook_below where node = {table.oid:l}::oid) daybook_child"
        )

    def _taking(self, table: Table) -> Template:
        rows = found_at(table, t"select rel, tid from daybook_below where node = {table.oid:l}::oid")
        if tombstone := self.target.cascade.tombstone_of(table):
            return (
                t"update {table.id:i} set {tombstone.assignments:q} where {rows:q}"
                t" returning {tombstone.is_set:q} as done"
            )
        return t"delete from {table.id:i} where {rows:q} returning true as done"


def evidence_of(table: Table) -> Template:
    return t"{f'daybook_evidence_{table.oid}':i}"


def lines_of(file: int, source: Template) -> Template:
    return t"(select convert_to(string_agg(line, E'\\n'), 'UTF8') from {source:q}) as {str(file):i}"


def event_fields(target: Target) -> dict[str, Template]:
    topic = target.topic
    return {
        "event_key": target.key,
        "event_name": target.stored_key,
        "event_topic": t"{topic.sql if isinstance(topic, Column | Computed) else t'{topic:l}':q}::text",
        "event_tenant": target.tenant_text,
    }


def publishing(
    run_id: int, target: Target, source: Template, recorded: Template, is_tombstone: bool
) -> Template:
    """`source` has the `event_fields`. A key may go twice, so the version is the evidence's id."""
    version = target.version
    assert version.rule.publish
    facts = {
        "policy": version.policy,
        "table": target.table.root_label,
        "action": "tombstoned" if is_tombstone else "deleted",
        "run": run_id,
    }
    rows = (
        t"(select event_key as key, event_name as name, event_topic as topic, event_tenant as tenant"
        t" from {source:q}) daybook_rows"
    )
    return events.publishing(
        rows,
        version.policy,
        version.rule.publish.type,
        t"(select id from {recorded:q})",
        t"{json.dumps(facts):l}::jsonb",
    )


def _taken(table: Table) -> Template:
    return t"{f'daybook_taken_{table.oid}':i}"
