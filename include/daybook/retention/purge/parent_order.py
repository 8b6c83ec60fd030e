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
from daybook.retention.selection.walk_sql import found_at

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
    """Some rows of one parent, and where they lie, as the insides of two arrays."""

    count: int
    rels: str
    tids: str


def ranges_by_parent(conn: Connection, session: PurgeSession, target: Target) -> Iterator[KeyRange]:
    """There is no cursor, since a row can move. One that does is for the next pass."""
    assert target.last_rows
    query = target.last_rows.runs(target.counted, target.old, min(LONGEST_RUN, session.pace.size))
    older, kept, going, staying = list[_Run](), list[_Run](), 0, 0
    with spilled(conn, session, query, RUNS_A_PAGE) as spill:
        for last_rows, run in _with_last_rows(spill):
            if going and (going + run.count > session.pace.size or staying > MOST_KEPT):
                yield _Listed(_at(target, older), with_last_rows=_at(target, older + kept))
                older, kept, going, staying = [], [], 0, 0
            if not kept or kept[-1] is not last_rows[-1]:
                kept += last_rows
                staying += sum(each.count for each in last_rows)
            older.append(run)
            going += run.count
    if going:
        yield _Listed(_at(target, older), with_last_rows=_at(target, older + kept))


def _with_last_rows(spill: Spill) -> Iterator[tuple[list[_Run], _Run]]:
    """Each run of older rows, after its parent's last rows."""
    last_rows: list[_Run] = []
    for is_first, is_kept, *run in chain.from_iterable(map(spill.read, spill.pages)):
        if is_kept:
            last_rows = [*([] if is_first else last_rows), _Run(*run)]
        else:
            yield last_rows, _Run(*run)


def _at(target: Target, runs: list[_Run]) -> Template:
    rels = "{" + ",".join(run.rels for run in runs) + "}"
    tids = "{" + ",".join(run.tids for run in runs) + "}"
    return found_at(target.table, t"select unnest({rels:l}::oid[]), unnest({tids:l}::tid[])")
