"""Batches for `keep_last` where no index finds a parent's rows, so that none of them reads the whole table.

The table is ranked once. A batch lists where some older rows lie, and where their parents' last rows do.
It counts again among these alone. That can find too few newer rows, but never too many.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from string.templatelib import Template

from daybook.ledger.database import Connection
from daybook.retention.purge.ranges import KeyRange
from daybook.retention.purge.rows import RowPurger
from daybook.retention.purge.session import PurgeSession
from daybook.retention.purge.spill import Spill, spilled
from daybook.retention.selection.target import Target

# A batch ends once it lists this many rows that stay.
MOST_KEPT = 100_000
# The rows of one parent are listed in runs of at most this many, and read this many runs at a time.
LONGEST_RUN, RUNS_A_PAGE = 500, 1000


def is_ranked_once(target: Target) -> bool:
    """A count that SQL gives is that of the parent's newest row, which the list may lack."""
    last = target.last_rows
    return bool(last and not last.finds_parents and isinstance(last.count, int) and last.count <= MOST_KEPT)


@dataclass
class _Listed(KeyRange):
    with_last_rows: Template = t"false"


class RankedPurger(RowPurger):
    def take(self, conn: Connection, key_range: KeyRange) -> None:
        assert self.target.last_rows and isinstance(key_range, _Listed)
        last = replace(self.target.last_rows, within=key_range.with_last_rows)
        RowPurger(self.session, replace(self.target, last_rows=last)).take(conn, key_range)


@dataclass(frozen=True)
class _Run:
    """Some rows of one parent."""

    count: int
    places: str


def ranges_by_parent(
    conn: Connection, session: PurgeSession, target: Target, wanted: Template
) -> Iterator[KeyRange]:
    """There is no cursor, since a row can move. One that does is for the next pass."""
    assert target.last_rows and isinstance(target.last_rows.count, int)
    most_parents = MOST_KEPT // target.last_rows.count
    query = target.last_rows.runs(target.counted, wanted, min(LONGEST_RUN, session.pace.size))
    older, kept, going = list[str](), set[str](), 0
    with spilled(conn, session, query, RUNS_A_PAGE) as spill:
        for last_rows, run in _with_last_rows(spill):
            if going and (going + run.count > session.pace.size or len(kept) > most_parents):
                yield _Listed(_at(target, older), with_last_rows=_at(target, [*older, *kept]))
                older, kept, going = [], set(), 0
            older.append(run.places)
            kept.add(last_rows)
            going += run.count
    if going:
        yield _Listed(_at(target, older), with_last_rows=_at(target, [*older, *kept]))


def _with_last_rows(spill: Spill) -> Iterator[tuple[str, _Run]]:
    """Each run of older rows, after the places of its parent's last rows."""
    last_rows = ""
    for is_first, is_kept, count, places in chain.from_iterable(map(spill.read, spill.pages)):
        if is_kept:
            last_rows = places if is_first else f"{last_rows},{places}"
        else:
            yield last_rows, _Run(count, places)


def _at(target: Target, places: list[str]) -> Template:
    """A partition's row that lies at the same place as another's is judged too, which does no harm."""
    listed = f"{{{','.join(places)}}}"
    # The planner takes a subquery's array to be short, so it fetches each row and never reads the table.
    return t"({target.table.name:i}.ctid = any((select {listed:l}::tid[])::tid[]))"
