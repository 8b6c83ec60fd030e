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

    def beyond(self, counted: Template, among: Template) -> Template:
        """True for a row of `among` with at least `count` newer ones that are `counted`. Otherwise not."""
        return self.last_kept(counted, among).in_place(self.is_older)

    @property
    def is_older(self) -> Template:
        """Than the row that `last_kept` gives."""
        own, kept = joined(", ", (value for value, _ in self._order)), joined(", ", self._order_names)
        parent = joined(", ", [t"1", *(column.sql for column in self.per)])
        return t"(({own:q}) < ({kept:q}) and num_nulls({parent:q}) = 0)"

    def last_kept(self, counted: Template, among: Template, is_everywhere: bool = False) -> SharedValues:
        """For a row of `among`. `is_everywhere` says that these lie all over the table."""
        counted = t"{counted:q} and {self.by.sql:q} is not null"
        parent = key_text(self.per) if self.per else t"''::text"
        places = joined(", ", (t"{name:q}::text" for name in self._order_names))
        parents = self._parents(counted, among, is_everywhere)
        rows = (self._looked_up if self.finds_parents else self._ranked)(counted, parents)
        limits = t"(select jsonb_object_agg(daybook_name, array[{places:q}]) from ({rows:q}) daybook_last)"
        limit = joined(
            ", ",
            (
                t"(daybook_limit ->> {place:l})::{raw(kind):q} as {self._order_names[place]:q}"
                for place, (_, kind) in enumerate(self._order)
            ),
        )
        # OFFSET has the parent looked up once.
        own = t"select {limits:q} -> {parent:q} as daybook_limit offset 0"
        return SharedValues("daybook_last_kept", t"select {limit:q} from ({own:q}) daybook_parent")

    def runs(self, counted: Template, wanted: Template, longest: int) -> Template:
        """Parent by parent and newest first, where the last rows lie, and the `wanted` ones beyond them.

        Each result is [whether it is the parent's first, whether its rows stay, their number, their ctids].
        """
        counted, per = t"{counted:q} and {self.by.sql:q} is not null", key_row(self.per)
        names = [t"{f'daybook_per_{n}':i}" for n in range(len(self.per))]
        parent = joined(", ", names)
        return (
            t"select json_build_array(min(place) = 1, is_kept, count(*), btrim(array_agg(tid)::text, '{{}}'))"
            t" from (select {per:q}, {self.table.name:i}.ctid, {wanted:q},"
            t"  row_number() over (partition by {per:q} order by {self._newest_first:q})"
            t"  from {self.table.id:i} where {counted:q}"
            t"  and ({per:q}) in (select {per:q} {self._parents(counted, wanted, True):q})"
            t" ) daybook_placed ({parent:q}, tid, is_wanted, place),"
            t" lateral (select place <= {self._count:q} as is_kept) daybook_fate where is_kept or is_wanted"
            t" group by {parent:q}, is_kept, (place - 1) / {longest:l} order by {parent:q}, min(place)"
        )

    def index_advice(self) -> list[str]:
        parts = [column.quoted for column in (*self.per, self.by)]
        is_served = self.finds_parents if self.per else self._is_in_order
        return [] if is_served else [missing_index(self.table, parts, "each batch of keep_last")]

    def _parents(self, counted: Template, among: Template, is_everywhere: bool) -> Template:
        """The end of a SELECT with a row for each parent that may have too many."""
        table, per = self.table.id, key_row(self.per)
        groups = t"group by {per:q}, {key_text(self.per):q}" if self.per else t""
        if is_everywhere and isinstance(self.count, int) and not self._is_in_order:
            # Counting is far quicker than sorting, and after a run few parents have too many.
            return (
                t"from {table:i} where {counted:q} {groups:q}"
                t" having count(*) > {self.count:l} and bool_or({among:q})"
            )
        return t"from {table:i} where {among:q} {groups:q}"

    def _looked_up(self, counted: Template, rest: Template) -> Template:
        table, names = self.table, [t"{f'daybook_per_{n}':i}" for n in range(len(self.per))]
        parents = t"select ''::text"
        if self.per:
            parents = t"select {key_text(self.per):q}, {key_row(self.per):q} {rest:q}"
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

    def _ranked(self, counted: Template, parents: Template) -> Template:
        """It reads the table once, where looking up each parent would read it for each."""
        per, table = key_row(self.per), self.table.id
        rows = self.within or t"({per:q}) in (select {per:q} {parents:q})"
        own_count = t", case row_number() over newest when 1 then {self._count:q} end as daybook_own"
        placed = (
            t"select {key_text(self.per):q} as daybook_name, {self._named_order:q},"
            t" row_number() over newest as daybook_place{own_count:q} from {table:i}"
            t" where {counted:q} and {rows:q}"
            t" window newest as (partition by {per:q} order by {self._newest_first:q})"
        )
        if isinstance(self.count, int):
            return t"select * from ({placed:q}) daybook_placed where daybook_place = {self._count:q}"
        return (
            t"select * from (select *, max(daybook_own) over (partition by daybook_name) as daybook_count"
            t" from ({placed:q}) daybook_placed) daybook_counted where daybook_place = daybook_count"
        )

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
