"""Batches in the order of their objects' keys, for a store that must list each key's versions.

The keys of rows of one age may lie all over the store. In this order each batch lists a stretch of its own,
so a run reads the listing once, however large it is.
"""

import math
from collections.abc import Iterator
from string.templatelib import Template

from daybook.ledger.database import Connection
from daybook.retention.purge.ranges import KeyRange
from daybook.retention.purge.session import PurgeSession
from daybook.retention.purge.spill import spilled
from daybook.retention.selection.target import Target


def ranges_by_object(
    conn: Connection, session: PurgeSession, target: Target, wanted: Template
) -> Iterator[KeyRange]:
    """There is no cursor."""
    in_order = (
        t"select {target.key:q} as daybook_key from {target.table.id:i} where {wanted:q}"
        t' order by (array_remove({target.objects.keys:q}, null))[1] collate "C"'
    )
    with spilled(conn, session, in_order, session.pace.by_time) as spill:
        for keys in map(spill.read, _spread(spill.pages, session.pace.workers)):
            while keys:
                size = session.pace.size
                yield KeyRange(target.among(keys[:size]))
                del keys[:size]


def _spread(pages: list[int], workers: int) -> Iterator[int]:
    """Those in flight lie far apart, since S3 limits the deletes under each prefix."""
    stride = math.ceil(len(pages) / workers)
    for first in range(stride):
        yield from pages[first::stride]
