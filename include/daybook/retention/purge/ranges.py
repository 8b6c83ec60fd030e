"""Cuts the old rows into ranges of (age, primary key), and keeps the cursor behind all that is unsettled.

Where a rule does not go by a column of ages, another column leads in its place.
"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from string.templatelib import Template
from typing import TypedDict

from daybook.common.sql import joined
from daybook.ledger.database import Connection, scalar
from daybook.retention.catalog.keys import key_row, key_values
from daybook.retention.catalog.tables import Column
from daybook.retention.purge.gate import BatchGate
from daybook.retention.purge.pace import Pace
from daybook.retention.selection.target import Target

# Among this many rows of one age, the first key is not looked for.
MOST_TIES = 1000


class Position(TypedDict):
    """The next row to look at. With no key, it is before every row of that age."""

    age: str
    key: list[str]


class Cursor:
    """Batches finish out of order. The cursor passes only an unbroken line of settled ones."""

    def __init__(self, start: Position | None, movable: bool) -> None:
        self.start = start
        self._next = 0 if movable else None
        self._settled: dict[int, Position | None] = {}
        self._lock = threading.Lock()

    def if_settled(self, key_range: KeyRange) -> Position | None:
        """Where the cursor stands once this range commits, or None if it does not move."""
        with self._lock:
            if key_range.number != self._next or not key_range.clean:
                return None
            position, number = key_range.end, key_range.number + 1
            while number in self._settled:
                position, number = self._settled[number], number + 1
            return position

    def finish(self, key_range: KeyRange) -> None:
        with self._lock:
            if self._next is None or not key_range.clean:
                # Later ranges can no longer move it, and need not be remembered.
                if key_range.number == self._next:
                    self._next = None
                return
            self._settled[key_range.number] = key_range.end
            while self._next in self._settled:
                del self._settled[self._next]
                self._next += 1


@dataclass
class KeyRange:
    condition: Template
    number: int = 0
    end: Position | None = None
    cursor: Cursor = field(default_factory=lambda: Cursor(None, movable=False))
    clean: bool = True
    """False once a row in it was skipped or could not go."""


def key_ranges(
    conn: Connection,
    gate: BatchGate,
    pace: Pace,
    target: Target,
    lead: Column,
    wanted: Template,
    cursor: Cursor,
) -> Iterator[KeyRange]:
    """Each has about a batch of `wanted` rows. A range is found by counting along the index on `lead`."""
    age, key = lead.sql, key_row(target.table.key)
    rows = t"from {target.table.id:i} where {wanted:q}"
    is_age = lead == target.age.column
    last = Position(age=target.age.bound(target.clock.cutoff), key=[])
    is_bounded = is_age and target.version.rule.has_cutoff

    def value(text: str) -> Template:
        return target.age.value(text) if is_age else key_values([lead], [text])

    def age_where(test: Template, skip: int = 0) -> Position | None:
        """Both steps are fenced, so that the planner does not walk the primary key."""
        row = conn.execute(
            t"select daybook_age::text as age, coalesce((select {_key_list(target, 'daybook_tie'):q} from ("
            t"  select *, count(*) over () as daybook_ties from (select {key:q} {rows:q}"
            t"   and {age:q} = daybook_age limit {MOST_TIES:l}) daybook_some) daybook_tie"
            t"  where daybook_ties < {MOST_TIES:l} order by {_names(target, 'daybook_tie'):q} limit 1),"
            t"  '{{}}') as key"
            t" from (select {age:q} as daybook_age {rows:q} and {age:q} {test:q}"
            t"  order by {age:q} offset {skip:l} limit 1) daybook_next"
        ).fetchone()
        return row and Position(age=row["age"], key=row["key"])  # type: ignore[return-value]

    def key_after(start: Position, skip: int) -> Position | None:
        found = scalar(
            conn,
            t"select {_key_list(target, target.table.name):q} {rows:q} and {age:q} = {value(start['age']):q}"
            t" and {compared(t'>', start, t'true'):q} order by {key:q} offset {skip - 1:l} limit 1",
        )
        return Position(age=start["age"], key=found) if found else None

    def compared(operator: Template, position: Position, otherwise: Template) -> Template:
        if not position["key"]:
            return otherwise
        return t"({key:q}) {operator:q} ({key_values(target.table.key, position['key']):q})"

    def between(start: Position, end: Position | None) -> Template:
        """From `start` up to but not including `end`."""
        low, from_key = value(start["age"]), compared(t">=", start, t"true")
        if end is None:
            return t"({age:q} >= {low:q} and ({age:q} > {low:q} or {from_key:q}))"
        high, to_key = value(end["age"]), compared(t"<", end, t"false")
        if end["age"] == start["age"]:
            return t"({age:q} = {low:q} and {from_key:q} and {to_key:q})"
        return (
            t"({age:q} between {low:q} and {high:q} and ({age:q} > {low:q} or {from_key:q})"
            t" and ({age:q} < {high:q} or {to_key:q}))"
        )

    def storable(position: Position) -> Position | None:
        """The ledger may not keep the key, so a later attempt looks at some rows again."""
        if not is_age and target.masks([lead]):
            return None
        return Position(age=position["age"], key=[]) if target.masks(target.table.key) else position

    with gate.reading(conn):
        start = cursor.start or age_where(
            t"> {value(target.age.unset):q}" if is_age else t"is distinct from null"
        )
    number, in_tie = 0, False
    while start and start != last:
        with gate.reading(conn):
            end = start if in_tie else age_where(t">= {value(start['age']):q}", pace.size)
            # More than a batch of rows share one age, so the key must cut them.
            if end and end["age"] == start["age"]:
                end = key_after(start, pace.size) or age_where(t"> {value(start['age']):q}")
        end = end or (last if is_bounded else None)
        in_tie = end is not None and end["age"] == start["age"]
        yield KeyRange(between(start, end), number, storable(end or start), cursor)
        start, number = end, number + 1


def _names(target: Target, alias: str) -> Template:
    return joined(", ", (t"{alias:i}.{column.name:i}" for column in target.table.key))


def _key_list(target: Target, alias: str) -> Template:
    return t"array[{joined(', ', (t'{alias:i}.{column.name:i}::text' for column in target.table.key)):q}]"
