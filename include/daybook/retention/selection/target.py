"""A rule bound to its table: the one definition of which rows may go."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from string.templatelib import Template

from daybook.common.sql import any_of, is_true, joined, text_array
from daybook.ledger.database import Connection
from daybook.ledger.retention import digests, failures
from daybook.ledger.retention.erasures import OpenRequests
from daybook.retention.catalog.expressions import Value, at_instant, reads_other_rows
from daybook.retention.catalog.keys import is_plain_key, key_among, key_text
from daybook.retention.catalog.tables import Column, Table
from daybook.retention.policy.clock import RunClock
from daybook.retention.policy.versions import Version
from daybook.retention.selection.ages import Age
from daybook.retention.selection.cascade import Cascade
from daybook.retention.selection.last_rows import LastRows
from daybook.retention.selection.owning_tables import OwningTable
from daybook.retention.selection.periods import OWN_CUTOFF, RowPeriod
from daybook.retention.selection.protection import Protection
from daybook.retention.selection.requests import RequestAge
from daybook.retention.selection.row_objects import OWN, RowObjects
from daybook.retention.selection.tombstones import Tombstone

EVERY_ROW = t"true"


@dataclass(frozen=True)
class Target:
    version: Version
    clock: RunClock
    table: Table
    age: Age
    period: RowPeriod | None
    last_rows: LastRows | None
    tenant: Value | None
    topic: Value | str | None
    cascade: Cascade
    objects: RowObjects
    owning: Mapping[str, OwningTable]
    """By `Owned.child`."""
    stamp: Column | None
    tombstone: Tombstone
    listed: list[Table] = field(default_factory=list)
    """The tables under `cascade`."""
    shape: str = ""
    """What `shape_query` gave at the preflight."""
    braked: Sequence[str] = ()
    """Tenants that the surge brake has stopped."""
    has_ledger: bool = True
    is_joined: bool = False
    """For a `RowScan`, whose FROM list has the values that rows share."""

    @property
    def shape_query(self) -> Template:
        """Changes when a foreign key, trigger or column comes, goes or stops acting, or a table is swapped.

        Partitions come and go, so their copies of triggers and of outgoing foreign keys do not count.
        """
        oids = [table.oid for table in self.tables]
        triggered = sorted({oid for table in self.tables for oid in table.family})
        return (
            t"select concat_ws('/', {self.table.label:l}::regclass::oid,"
            t" current_setting('session_replication_role'),"
            t" (select sum(hashtext(concat(oid, tgenabled))) from pg_trigger"
            t" where (tgparentid = 0 or tgconstrrelid <> 0 and tgenabled <> 'O')"
            t" and tgfoid::regproc::text not like '%RI_FKey_check%'"
            t" and tgrelid = any({triggered:l}::oid[])),"
            t" (select sum(hashtext(concat(attname, atttypid))) from pg_attribute"
            t" where attrelid = any({oids:l}::oid[])))"
        )

    @property
    def tables(self) -> list[Table]:
        """Every table that a batch reads or changes."""
        return list({t.oid: t for t in (self.table, *(edge.child for edge in self.cascade.edges))}.values())

    @property
    def owning_below(self) -> dict[str, OwningTable]:
        return {child: owning for child, owning in self.owning.items() if child != OWN}

    @property
    def triggers(self) -> list[str]:
        return [f"{name} on {t.label}" for t in (self.table, *self.cascade.changes) for name in t.triggers]

    @property
    def setup(self) -> str:
        """With row_security off, a table that would hide rows from a `where` is an error."""
        return "" if any(table.row_security for table in self.tables) else "set local row_security = off;"

    @property
    def key(self) -> Template:
        return key_text(self.table.key)

    @property
    def evidence_key(self) -> list[Column]:
        """The evidence has the age anyway, so a key such as (id, created_at) is stored without it."""
        return [column for column in self.table.key if column != self.age.column] or self.table.key

    def masks(self, key: Sequence[Column]) -> bool:
        """Whether the ledger and the reports have a digest in place of such a key."""
        return not (self.version.rule.evidence.key_form == "plain" or is_plain_key(key))

    @property
    def stored_key(self) -> Template:
        return digests.sql(self.key) if self.masks(self.table.key) else self.key

    def masked(self, conn: Connection, keys: list[str], table: Table | None = None) -> list[str]:
        """Keys of its own rows, or of those of a table that it reaches, for a report or a message."""
        if not (keys and self.masks((table or self.table).key)):
            return keys
        return digests.of(conn, keys) if self.has_ledger else ["(masked)"] * len(keys)

    def was_given_up(self, run_id: int) -> Template:
        """Whether this attempt has tried the row and left it. With no such row, no digest is worked out."""
        left = failures.given_up_keys(run_id)
        return t"(exists ({left:q}) and {self.stored_key:q} in ({left:q}))"

    @property
    def tenant_text(self) -> Template:
        """Empty for a row that has none."""
        return t"coalesce({self.tenant.sql:q}::text, '')" if self.tenant else t"''::text"

    @property
    def where(self) -> str | None:
        where = self.version.rule.where
        return where and at_instant(where, self.clock.now)

    @property
    def old(self) -> Template:
        """The rows that the run's own cutoff lets go."""
        return self.age.requested(self.clock.cutoff) if isinstance(self.age, RequestAge) else self._is_old

    @property
    def requests(self) -> OpenRequests | None:
        return self.age.requests if isinstance(self.age, RequestAge) else None

    @property
    def _is_old(self) -> Template:
        """For rows that another condition finds."""
        return self.age.before(self.clock.cutoff) if self.version.rule.has_cutoff else self.age.is_sound

    @property
    def reads_other_rows(self) -> bool:
        """Apart from `where` and the cascade: whether a row's fate can change while the row does not."""
        values = [self.age.column, self.period and self.period.value, self.tenant if self.braked else None]
        return bool(self.last_rows) or any(reads_other_rows(value) for value in values if value)

    @property
    def waits_for_own_rows(self) -> bool:
        """Whether deleting one row can free another."""
        return any(edge.child.root_oid == self.table.root_oid for edge in self.cascade.edges)

    @property
    def scans_for_each_batch(self) -> bool:
        """For lack of an index."""
        has_slow_join = any(edge.condition and not edge.is_indexed for edge in self.cascade.edges)
        return has_slow_join or bool(self.last_rows and not self.last_rows.finds_parents)

    def among(self, keys: list[str]) -> Template:
        return key_among(self.table.key, keys)

    def with_roots(self, walk: Template) -> Template:
        """A FROM list: a `daybook_walk` from many rows, each of its rows beside the one that it began at."""
        place = t"({self.table.name:i}.tableoid, {self.table.name:i}.ctid)"
        return (
            t"{walk:q} join {self.table.id:i} on {place:q} = (daybook_walk.root_rel, daybook_walk.root_tid)"
        )

    def unstamping(self, keys: list[str]) -> Template:
        assert self.stamp
        return t"update {self.table.id:i} set {self.stamp.name:i} = null where {self.among(keys):q}"

    def obstacles(
        self, protection: Protection, among: Template, is_everywhere: bool = False
    ) -> dict[str, Template]:
        """Why an old row of `among` stays, by reason code. The first that is true counts; none is null."""
        period, last, beyond = self.period, self.last_rows, t""
        if last:
            beyond = last.is_older if self.is_joined else last.beyond(self.counted, among, is_everywhere)
        found = {
            # A request is carried out once, whatever its row looks like.
            "tombstoned": self.tombstoned if self.tombstone and not self.requests else None,
            "held": protection.held(self.table) if protection.on(self.table) else None,
            "excluded": t"not {is_true(self.where):q}" if self.where else None,
            "within_period": _not_true(self.age.before_own(self._own_cutoff)) if period else None,
            "among_last": _not_true(beyond) if last else None,
            "referenced": self.cascade.referenced(protection, among) if self.cascade.edges else None,
            "tenant_surge": t"{self.tenant_text:q} = any({text_array(self.braked):q})"
            if self.braked
            else None,
        }
        return {reason: test for reason, test in found.items() if test is not None}

    @property
    def _own_cutoff(self) -> Template:
        assert self.period
        return OWN_CUTOFF if self.is_joined else self.period.cutoff

    def old_among(self, among: Template) -> Template:
        return self.old if among is EVERY_ROW else t"{among:q} and {self._is_old:q}"

    def eligible(
        self, protection: Protection, among: Template = EVERY_ROW, ignoring: Collection[str] = ()
    ) -> Template:
        """A batch gives its rows as `among`, so that other rows are not looked up for the whole table."""
        old = self.old_among(among)
        obstacles = (
            test
            for reason, test in self.obstacles(protection, old, among is EVERY_ROW).items()
            if reason not in ignoring
        )
        return t"({old:q} and not {any_of(obstacles):q})"

    def has_no_use_for_objects(self, going: Template, protection: Protection) -> Template:
        """Rows that do not keep a shared object alive: those that go, and old tombstones with the key."""
        if not self.tombstone:
            return t"({going:q} is true)"
        buried = self.eligible(protection, self.tombstoned, ignoring=["tombstoned"])
        if self.requests:
            buried = t"({self.tombstoned:q} and not {protection.held(self.table):q})"
        return t"(({going:q} or {buried:q}) is true)"

    def reason(self, protection: Protection, among: Template) -> Template:
        """The reason code of an old row of `among`."""
        obstacles = self.obstacles(protection, among)
        codes = {reason: t"{reason:l}" for reason in obstacles}
        if self.period:
            codes["within_period"] = (
                t"case when {self._own_cutoff:q} is null then 'no_period' else 'within_period' end"
            )
        cases = [t"when {test:q} then {codes[reason]:q}" for reason, test in obstacles.items()]
        return t"case {joined(' ', cases):q} else 'eligible' end" if cases else t"'eligible'::text"

    @property
    def tombstoned(self) -> Template:
        return self.tombstone.is_set

    @property
    def tombstone_assignments(self) -> Template:
        unstamped = t", {self.stamp.name:i} = null" if self.stamp else t""
        return self.tombstone.assignments + unstamped

    @property
    def counted(self) -> Template:
        """The rows that can be among the last. One that the rule would never take stands in for none."""
        return t"{self.age.is_sound:q} and not {self.tombstoned:q} and {is_true(self.where or 'true'):q}"


def _not_true(test: Template) -> Template:
    """With IS NOT TRUE, the planner would turn a `RowScan`'s outer join into an inner one."""
    return t"not coalesce({test:q}, false)"
