"""How a table is cut into batches: along an index where one serves, and otherwise as it lies on disk."""

from collections.abc import Iterator
from string.templatelib import Template

from daybook.ledger.database import Connection, scalar
from daybook.retention.catalog.tables import Column, Extent, extent_of
from daybook.retention.purge.ranges import Cursor, KeyRange, key_ranges
from daybook.retention.purge.session import PurgeSession
from daybook.retention.selection.target import Target

# Reading a table this small for each batch costs nothing.
SMALL_BLOCKS = 256
# No batch's statement reads more of the table than this: 64 MB.
WINDOW_BLOCKS = 8192
# The size of a batch changes while a window is worked through, so it is marked more finely than that.
MARKS_A_BATCH = 8


def walk(
    conn: Connection, session: PurgeSession, target: Target, wanted: Template, cursor: Cursor
) -> Iterator[KeyRange]:
    if target.requests:
        return _requested(conn, session, target, wanted)
    with session.gate.reading(conn):
        extent = extent_of(conn, target.table)
    if lead := _lead(target, is_small=extent.largest * extent.tables <= SMALL_BLOCKS):
        return key_ranges(conn, session.gate, session.pace, target, lead, wanted, cursor)
    return _disk_ranges(conn, session, target, wanted, extent)


def _requested(
    conn: Connection, session: PurgeSession, target: Target, wanted: Template
) -> Iterator[KeyRange]:
    """There is no cursor, since each request is closed with its row."""
    with session.gate.reading(conn):
        keys: list[str] = scalar(
            conn, t"select array(select {target.key:q} from {target.table.id:i} where {wanted:q})"
        )
    at = 0
    while at < len(keys):
        start, at = at, at + session.pace.size
        yield KeyRange(target.among(keys[start:at]))


def _lead(target: Target, is_small: bool) -> Column | None:
    """Which column leads must depend on the rule alone, since a stored cursor is a value of it."""
    table, age = target.table, target.age.column
    if not all(column.required for column in table.key):
        return None
    if target.last_rows and target.last_rows.per:
        # A batch of few parents is quick to check, so this pays even with no index.
        return target.last_rows.per[0]
    return age if isinstance(age, Column) and (is_small or age.quoted in table.indexed) else None


def _disk_ranges(
    conn: Connection, session: PurgeSession, target: Target, wanted: Template, extent: Extent
) -> Iterator[KeyRange]:
    """There is no cursor, since a row can move. One that moves behind the walk is for the next pass."""
    place, pace = t"{target.table.name:i}.ctid", session.pace
    window = max(SMALL_BLOCKS, WINDOW_BLOCKS // max(1, extent.tables))

    def between(start: str, end: str) -> Template:
        return t"({place:q} >= {start:l}::tid and {place:q} < {end:l}::tid)"

    for block in range(0, extent.largest, window):
        session.stops.check()
        end, step = f"({block + window},0)", max(1, pace.size // MARKS_A_BATCH)
        with session.gate.reading(conn):
            marks: list[str] = scalar(
                conn,
                t"select array(select distinct places[number] from (select array(select {place:q}"
                t" from {target.table.id:i} where {between(f'({block},0)', end):q} and {wanted:q} order by 1)"
                t" as places offset 0) daybook_rows, generate_series(1, cardinality(places), {step:l}) number"
                t" order by 1)::text[]",
            )
        at = 0
        while at < len(marks):
            start, at = marks[at], at + max(1, pace.size // step)
            yield KeyRange(between(start, marks[at] if at < len(marks) else end))
