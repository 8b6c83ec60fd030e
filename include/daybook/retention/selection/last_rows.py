"""The newest rows of each parent, which stay however old they are.

A statement works out each parent's last kept row once, and then compares every row with its parent's.
"""

from dataclasses import dataclass
from datetime import datetime
from string.templatelib import Template

from psycopg import errors

from daybook.common.errors import Refused
from daybook.common.sql import joined, raw
from daybook.ledger.database import Connection
from daybook.retention.catalog.expressions import Value, resolve
from daybook.retention.catalog.indexes import missing_index
from daybook.retention.catalog.keys import key_row, key_text
from daybook.retention.catalog.tables import Column, Table
from daybook.retention.policy.parts import KeepLast
from daybook.retention.selection.ages import Age
from daybook.retention.selection.shared_values import SharedValues


@dataclass(frozen=True)
class LastRows:
    table: Table
    count: int | Value
    per: list[Column]
    by: Value
    within: Template | None = None
    """Where given, only these rows are ranked."""

    def beyond(self, counted: Template, among: Template, is_everywhere: bool = False) -> Template:
        """True for a row of `among` with at least `count` newer ones that are `counted`. Otherwise not."""
        return self.last_kept(counted, among, is_everywhere).in_place(self.is_older)

    @property
    def is_older(self) -> Template:
        """Than the row that `last_kept` gives."""
        own, kept = joined(", ", (value for value, _ in self._order)), joined(", ", self._order_names)
        return t"(({own:q}) < ({kept:q}) and {self._has_parent:q})"

    def last_kept(self, counted: Template, among: Template, is_everywhere: bool = False) -> SharedValues:
        """For a row of `among`. The server holds an entry for each parent, so many are better `as_join`."""
        places = joined(", ", (t"{name:q}::text" for name in self._order_names))
        rows = self._limits(counted, among, is_everywhere)
        limits = t"(select jsonb_object_agg(daybook_name, array[{places:q}]) from ({rows:q}) daybook_last)"
        limit = joined(
            ", ",
            (
                t"(daybook_limit ->> {place:l})::{raw(kind):q} as {self._order_names[place]:q}"
                for place, (_, kind) in enumerate(self._order)
            ),
        )
        # OFFSET has the parent looked up once.
        own = t"select {limits:q} -> {self._name:q} as daybook_limit offset 0"
        return SharedValues("daybook_last_kept", t"select {limit:q} from ({own:q}) daybook_parent")

    def as_join(self, counted: Template, among: Template, has_cutoff: bool) -> Template:
        """Follows the table in a FROM list, and gives the rows of `among` what `last_kept` would.

        On a low estimate the planner would go through the parents for each row. A full join cannot, and it
        stays one as long as the WHERE is inside a COALESCE.
        """
        # A cutoff may leave few parents, which are quicker to look up than the table is to count.
        limits = self._limits(counted, among, is_everywhere=not (has_cutoff and self._is_in_order))
        return (
            t" join (select) daybook_among on {among:q}"
            t" full join ({limits:q} offset 0) daybook_last_kept"
            t" on {self._name:q} = daybook_name"
        )

    def runs(self, counted: Template, wanted: Template, longest: int) -> Template:
        """Parent by parent and newest first, where the last rows lie, and the `wanted` ones beyond them.

        Each result is [whether it is the parent's first, whether its rows stay, their number, their tables,
        their ctids].
        """
        counted, per = self._with_a_place(counted), key_row(self.per)
        parent = joined(", ", self._per_names)
        return (
            t"select json_build_array(min(place) = 1, is_kept, count(*),"
            t" btrim(array_agg(rel)::text, '{{}}'), btrim(array_agg(tid)::text, '{{}}'))"
            t" from (select {per:q}, {self.table.name:i}.tableoid, {self.table.name:i}.ctid, {wanted:q},"
            t"  row_number() over (partition by {per:q} order by {self._newest_first:q})"
            t"  from {self.table.id:i} where {counted:q}"
            t"  and {self._is_of(self._parents(counted, wanted, True)):q}"
            t" ) daybook_placed ({parent:q}, rel, tid, is_wanted, place),"
            t" lateral (select place <= {self._count:q} as is_kept) daybook_fate where is_kept or is_wanted"
            t" group by {parent:q}, is_kept, (place - 1) / {longest:l} order by {parent:q}, min(place)"
        )

    def index_advice(self) -> list[str]:
        parts = [column.quoted for column in (*self.per, self.by)]
        is_served = self.finds_parents if self.per else self._is_in_order
        return [] if is_served else [missing_index(self.table, parts, "each batch of keep_last")]

    def _limits(self, counted: Template, among: Template, is_everywhere: bool) -> Template:
        """Each parent's name, with its last kept row. `is_everywhere` says that `among` is no mere batch."""
        counted = self._with_a_place(counted)
        parents = self._parents(counted, among, is_everywhere)
        if self.finds_parents:
            return self._looked_up(counted, parents)
        if self.within or (is_everywhere and not isinstance(self.count, int)):
            return self._ranked(t"{counted:q} and {self.within or t'true':q}")
        return self._ranked(t"{counted:q} and {self._is_of(parents):q}")

    def _with_a_place(self, counted: Template) -> Template:
        return t"{counted:q} and {self.by.sql:q} is not null and {self._has_parent:q}"

    @property
    def _has_parent(self) -> Template:
        return t"num_nulls({joined(', ', [t'1', *(column.sql for column in self.per)]):q}) = 0"

    def _parents(self, counted: Template, among: Template, is_everywhere: bool) -> Template:
        """The name and the columns of each that may have too many rows. 1.0 and 1.00 are two names of one."""
        if not self.per:
            return t"select ''::text"
        table, per = self.table.id, key_row(self.per)
        if not (is_everywhere and isinstance(self.count, int)):
            rows = t"from {table:i} where {among:q} and {self._has_parent:q}"
            return t"select distinct {self._name:q}, {per:q} {rows:q}"
        # Counting is far quicker than looking up, and after a run few parents have too many.
        columns = joined(", ", self._per_names)
        return (
            t"select daybook_name, {columns:q} from (select {self._name:q}, {per:q}, bool_or({among:q}),"
            t" sum(count(*)) over (partition by {per:q}) from {table:i} where {counted:q}"
            t" group by {per:q}, 1) daybook_sizes (daybook_name, {columns:q}, is_among, size)"
            t" where is_among and size > {self.count:l}"
        )

    def _is_of(self, parents: Template) -> Template:
        """IS TRUE has them hashed. As a join on a low estimate, they would be gone through for each row."""
        names = joined(", ", self._per_names)
        listed = t"select {names:q} from ({parents:q}) daybook_parents (daybook_name, {names:q})"
        return t"(({key_row(self.per):q}) in ({listed:q})) is true"

    def _looked_up(self, counted: Template, parents: Template) -> Template:
        table, names = self.table, self._per_names
        same = (t"{column.sql:q} = {name:q}" for column, name in zip(self.per, names, strict=True))
        # Without OFFSET, the planner may search an index on the age alone for one parent's rows.
        fence = t"" if self._is_in_order else t" offset 0"
        newest_first = (
            t"from (select * from {table.id:i} where {joined(' and ', [counted, *same]):q}{fence:q})"
            t" {table.name:i} order by {self._newest_first:q}"
        )
        count = (
            self._count
            if isinstance(self.count, int)
            else t"(select {self._count:q} {newest_first:q} limit 1)"
        )
        return (
            t"select * from (select *, {count:q} as daybook_count from ({parents:q})"
            t" daybook_parents ({joined(', ', [t'daybook_name', *names]):q}) offset 0) daybook_parents,"
            t" lateral (select {self._named_order:q} {newest_first:q}"
            t" offset greatest(daybook_count, 1) - 1 limit 1) daybook_row where daybook_count > 0"
        )

    def _ranked(self, counted: Template) -> Template:
        """It reads the table once, where looking up each parent would read it for each."""
        per, names = key_row(self.per), self._order_names
        parent, order = joined(", ", self._per_names), joined(", ", names)
        columns, count = t"daybook_name, {parent:q}, {order:q}", self._count
        values = t"{self._name:q}, {per:q}, {self._named_order:q}"
        source = t"from {self.table.id:i} where {counted:q}"
        rows = t"(select {values:q} {source:q}) daybook_rows ({columns:q})"
        if not isinstance(self.count, int):
            place = t"row_number() over (partition by {per:q} order by {self._newest_first:q})"
            rows = (
                t"(select *, max(daybook_own) over (partition by {parent:q}) as daybook_count"
                t" from (select {values:q}, case {place:q} when 1 then {count:q} end {source:q})"
                t" daybook_rows ({columns:q}, daybook_own)) daybook_counted"
            )
            count = t"case when daybook_count between 1 and {2**31 - 1:l} then daybook_count end"
        last = (t"nth_value({name:q}, ({count:q})::integer) over family as {name:q}" for name in names)
        return (
            t"select * from (select distinct daybook_name, {joined(', ', last):q} from {rows:q}"
            t" window family as (partition by {parent:q} order by {joined(' desc, ', names):q} desc"
            t" rows between unbounded preceding and unbounded following)) daybook_families"
            t" where {names[0]:q} is not null"
        )

    @property
    def _name(self) -> Template:
        return t'{key_text(self.per) if self.per else t"''::text":q} collate "C"'

    @property
    def _per_names(self) -> list[Template]:
        return [t"{f'daybook_per_{n}':i}" for n in range(len(self.per))]

    @property
    def _count(self) -> Template:
        return t"{self.count:l}::bigint" if isinstance(self.count, int) else t"{self.count.sql:q}::bigint"

    @property
    def _order(self) -> list[tuple[Template, str]]:
        """Values with their types. The key decides between rows of one age."""
        key = self.table.key
        if not all(column.required for column in key):
            return [(self.by.sql, self.by.type), (key_text(key), "text")]
        return [(each.sql, each.type) for each in (self.by, *(column for column in key if column != self.by))]

    @property
    def _order_names(self) -> list[Template]:
        return [t"{f'daybook_by_{place}':i}" for place in range(len(self._order))]

    @property
    def _named_order(self) -> Template:
        pairs = zip(self._order, self._order_names, strict=True)
        return joined(", ", (t"{value:q} as {name:q}" for (value, _), name in pairs))

    @property
    def _newest_first(self) -> Template:
        return joined(", ", (t"{value:q} desc" for value, _ in self._order))

    @property
    def finds_parents(self) -> bool:
        return not self.per or any(column.quoted in self.table.indexed for column in self.per)

    @property
    def _is_in_order(self) -> bool:
        per = {column.quoted for column in self.per}
        return any(
            set(index[: len(per)]) == per and index[len(per) : len(per) + 1] == [self.by.quoted]
            for index in self.table.indexes
        )


def bind_last_rows(conn: Connection, table: Table, keep: KeepLast, age: Age, now: datetime) -> LastRows:
    count = keep.count if isinstance(keep.count, int) else resolve(conn, table, keep.count, now)
    if not isinstance(count, int) and count.base not in ("int2", "int4", "int8", "numeric"):
        raise Refused(f"keep_last: {count.name} is {count.type}. The count must be a whole number.")
    per, by = [table.column(name) for name in keep.per], table.column(keep.by) if keep.by else age.column
    try:
        with conn.transaction():
            conn.execute(
                t"select from {table.id:i} order by {key_row([*per, *table.key]):q}, {by.sql:q} limit 0"
            )
    except errors.UndefinedFunction:
        raise Refused("keep_last: `per` and `by` need columns that can be sorted. These cannot.") from None
    return LastRows(table, count, per, by)
