"""A record with too much below it for one transaction. Its cascade goes first, a step at a time.

Each step starts again from the record, under its lock, so it can be resumed anywhere.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from string.templatelib import Template
from typing import Protocol

from psycopg import errors

from daybook.common.sql import any_of, array_literal, joined
from daybook.ledger.database import Connection, Row, scalar
from daybook.ledger.retention import claims
from daybook.retention.catalog.access import may_update
from daybook.retention.catalog.tables import Table
from daybook.retention.purge import guards
from daybook.retention.purge.cascaded import CascadedRows, evidence_of
from daybook.retention.purge.object_notes import Notes
from daybook.retention.purge.removal import record_unnamed, run_statement
from daybook.retention.purge.session import PurgeSession
from daybook.retention.purge.staging import ArchiveFiles, archiving
from daybook.retention.selection import large_objects
from daybook.retention.selection.cascade import Cascade
from daybook.retention.selection.edges import TAKING, Edge
from daybook.retention.selection.hold_checks import require_held_rows
from daybook.retention.selection.protection import Protection
from daybook.retention.selection.target import Target
from daybook.retention.selection.walk_sql import Note, Walk, found_at

ROWS_A_STEP = 20_000
ARCHIVED_ROWS_A_STEP = 2_000
FEWEST_A_STEP = 10
DEEPEST = 30


@dataclass(frozen=True)
class _Step:
    protection: Protection
    archive_files: ArchiveFiles | None
    record: Row
    """Its tenant and its own cutoff, for the evidence."""


class _ChangesTheRule(Exception):
    pass


class ObjectsOfSteps(Protocol):
    """Sees to the objects that a step's rows own."""

    most_rows: int

    def around(self, step: Callable[[], bool]) -> bool:
        """Runs a step's transaction, as often as that takes."""

    def notes(self, reached: Callable[[Note], Template]) -> Notes:
        """Called just before the statement, with a walk of its rows."""

    def remove(self) -> None:
        """Called last in the transaction."""


class Steps:
    def __init__(
        self,
        conn: Connection,
        session: PurgeSession,
        target: Target,
        key: str,
        objects: ObjectsOfSteps | None = None,
    ) -> None:
        self._conn, self._session, self._target, self._key = conn, session, target, key
        self._record = target.among([key])
        self._most = ARCHIVED_ROWS_A_STEP if session.plan.archive else ROWS_A_STEP
        self._objects = objects
        if objects:
            self._most = min(self._most, objects.most_rows)
        self._sizes: dict[int, int] = {}
        """By table: how many of its rows fitted a step, with what lies below them."""
        self._checked_at: int | None = None
        """The newest hold when the whole cascade was last found free to go."""
        self._is_claimed = False
        self._last_edge: Edge | None = None
        self._read_by_rule: list[Edge] = []
        """Their rows go with the record, since its age, its `where` or its keys depend on them."""
        # A circle of rows may lead back to the record, which must go last and as itself.
        owned = target.cascade.owns_objects
        itself = {target.table.oid: [*owned.get(target.table.oid, []), t"({self._record:q} is true)"]}
        self._cascade = replace(target.cascade, owns_objects={**owned, **itself})

    def take_all(self) -> bool:
        """Returns once no step is left. False where the record may no longer go."""
        session = self._session
        while not large_objects.columns_at_risk(self._target):
            session.stops.check()
            session.throttle.before_batch(self._conn)
            try:
                if not self._may_go():
                    return False
                if not session.throttle.retrying(
                    partial(self._objects.around, self._step) if self._objects else self._step
                ):
                    return self._may_go()
            except _ChangesTheRule:
                self._read_by_rule += filter(None, [self._last_edge])
            except errors.QueryCanceled:
                if self._most <= FEWEST_A_STEP:
                    raise
                self._most = max(FEWEST_A_STEP, self._most // 4)
        return True

    def _may_go(self) -> bool:
        """It reads the whole cascade, so it is asked again only when that may give another answer."""
        gate, target = self._session.gate, self._target
        protection = gate.reload_holds(self._conn)
        if protection.newest == self._checked_at:
            return True
        with gate.reading(self._conn):
            eligible = target.eligible(protection, self._record)
            if not scalar(self._conn, t"select exists (select from {target.table.id:i} where {eligible:q})"):
                return False
        self._checked_at = protection.newest
        return True

    def _step(self) -> bool:
        """False where there was nothing to take."""
        conn, target = self._conn, self._target
        with archiving(conn, self._session, target) as (protection, archive_files):
            if protection.newest != self._checked_at:
                return True
            eligible = target.eligible(protection, self._record, ignoring=["referenced"])
            locked = conn.execute(
                t"select tableoid as rel, ctid::text as tid, {target.tenant_text:q} as tenant,"
                t" {target.period.cutoff if target.period else t'null':q} as cutoff"
                t" from {target.table.id:i} where {eligible:q} and not {target.cascade.blocked_directly:q}"
                t" limit 1 for update nowait"
            ).fetchone()
            if not locked:
                return False
            guards.require_still_requested(conn, target, self._session.run.id, [self._key])
            before = self._as_the_rule_reads(eligible)
            if not self._take_below(
                _Step(protection, archive_files, locked), self._cascade, _at(target.table, [locked])
            ):
                return False
            if self._as_the_rule_reads(eligible) != before:
                raise _ChangesTheRule
            guards.require_same_schema(conn, target)
            require_held_rows(conn, target, protection)
            if not self._is_claimed:
                claims.add(conn, self._session.run, "parent", {self._key: None})
            if self._objects:
                self._objects.remove()
        self._is_claimed = True
        return True

    def _as_the_rule_reads(self, eligible: Template) -> list[Row]:
        target = self._target
        return self._conn.execute(
            t"select {target.objects.by_kind:q}::text as objects from {target.table.id:i} where {eligible:q}"
        ).fetchall()

    def _take_below(self, step: _Step, cascade: Cascade, parent: Template, depth: int = 0) -> bool:
        """Takes some children of one locked row, each with all that is below it."""
        for edge in cascade.changing:
            if edge.parent is not cascade.root or not _may_change(self._conn, edge):
                continue
            if any(edge is each for each in self._read_by_rule):
                continue
            self._last_edge = edge
            size = min(self._sizes.get(edge.child.oid, self._most), self._most)
            free = t"not {any_of(cascade.protects(step.protection, edge)):q}"
            rows = self._conn.execute(
                t"select rel, tid::text from ({cascade.roots(parent):q}) daybook_root, lateral"
                t" ({Walk(cascade.root, [edge]).children(edge, lock=True, also=free):q}) daybook_walk"
                t" limit {size:l}"
            ).fetchall()
            if rows and (
                self._take(step, cascade, edge, rows, depth) if edge.takes else self._clear(edge, rows)
            ):
                return True
        return False

    def _take(self, step: _Step, cascade: Cascade, edge: Edge, rows: list[Row], depth: int) -> bool:
        conn, below = self._conn, cascade.beneath(edge)
        while (
            reached := guards.lock_cascade(conn, below, among := _at(edge.child, rows), self._most)
        ) == self._most:
            if len(rows) == 1:
                return depth < DEEPEST and self._take_below(step, below, among, depth + 1)
            rows = rows[: max(1, len(rows) // 4)]
            self._sizes[edge.child.oid] = len(rows)
        if reached < self._most // 4 and edge.child.oid in self._sizes:
            self._sizes[edge.child.oid] = min(self._most, 2 * self._sizes[edge.child.oid])
        taken = self._remove(
            step, edge, below, t"{among:q} and not {below.referenced(step.protection, among):q}"
        )
        if taken < len(rows):
            self._checked_at = None
        return taken > 0

    def _remove(self, step: _Step, edge: Edge, below: Cascade, condition: Template) -> int:
        conn, target, run_id, first = self._conn, self._target, self._session.run.id, edge.child
        tables = [first, *(table for table in below.takes_from if table is not first)]
        ours = {first.oid, *(table.oid for table in target.cascade.taken_by_daybook)}

        def reached(note: Note) -> Template:
            walk = t"select {Walk(first, [], note).reached(edge):q} from {first.id:i} where {condition:q}"
            if below.changes:
                lower = below.reached_from(below.roots(condition), note)
                walk += t" union all select node, effect, rel, tid, note from {lower:q}"
            return walk

        notes = self._objects.notes(reached) if self._objects else {}
        taken_here = [each for each in tables if each.oid in ours]
        rows = CascadedRows(run_id, target, step.archive_files, tables, taken_here, notes)

        (parent_key,) = target.masked(conn, [self._key])

        def links(table: Table) -> dict[str, Template]:
            found = {"parent_key": t"{parent_key:l}"}
            if table is not first:
                return found | {"parent_id": t"(select id from {evidence_of(first):q})"}
            if target.tenant:
                found["tenants"] = t"array[{step.record['tenant']:l}]"
            return found | ({"cutoffs": t"array[{step.record['cutoff']:l}]"} if target.period else {})

        steps = [
            t"daybook_below as materialized (select distinct on (rel, tid) *, 1 as place"
            t" from ({reached(rows.note):q}) daybook_walk where effect = any({TAKING:l}::text[]))",
            *rows.steps(links),
        ]
        deleted_before = guards.deleted_so_far(conn, target)
        taken = t"coalesce((select records from {evidence_of(first):q}), 0) as count"
        removed = run_statement(conn, steps, [taken, *rows.results()])
        by_triggers = guards.deleted_by_triggers(
            conn, target, step.protection, deleted_before, replace(removed, count=0)
        )
        guards.require_all_taken(removed)
        record_unnamed(conn, run_id, target, by_triggers)
        if step.archive_files and removed.count:
            step.archive_files.write(0, removed.lines)
        return removed.count

    def _clear(self, edge: Edge, rows: list[Row]) -> bool:
        """What SET NULL would do itself. A trigger may undo it."""
        columns = edge.child.named(edge.reference.cleared_columns)
        cleared = joined(", ", (t"{column.name:i} = null" for column in columns))
        done = self._conn.execute(
            t"update {edge.child.id:i} set {cleared:q} where {_at(edge.child, rows):q}"
            t" returning {columns[0].sql:q} is null as done"
        )
        return any(row["done"] for row in done)


def why_no_steps(target: Target) -> str:
    lacking = [table.label for table in target.cascade.deletes_from if "DELETE" in table.lacks]
    return (
        f". Its cascade could go in steps if this role had DELETE on {', '.join(lacking)}" if lacking else ""
    )


def _may_change(conn: Connection, edge: Edge) -> bool:
    """The database's own cascades need no right, so the role may lack it."""
    if edge.effect == "update":
        # A default may be this very parent.
        is_plain = edge.reference.on_delete == "n"
        return is_plain and all(may_update(conn, edge.child, name) for name in edge.reference.cleared_columns)
    return edge.effect == "tombstone" or "DELETE" not in edge.child.lacks


def _at(table: Table, rows: list[Row]) -> Template:
    rels, tids = (array_literal(str(row[name]) for row in rows) for name in ("rel", "tid"))
    return found_at(table, t"select * from unnest({rels:q}::oid[], {tids:q}::tid[])")
