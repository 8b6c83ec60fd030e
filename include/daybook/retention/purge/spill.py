"""A long result that batches work through. It waits in a temporary file, so that no snapshot stays open."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from string.templatelib import Template
from typing import IO, Any

from psycopg.rows import scalar_row

from daybook.ledger.database import Connection
from daybook.retention.purge.session import PurgeSession


@dataclass(frozen=True)
class Spill:
    file: IO[bytes]
    pages: list[int]
    """Where each begins."""

    def read(self, page: int) -> list[Any]:
        self.file.seek(page)
        return list(json.loads(self.file.readline()))


@contextmanager
def spilled(conn: Connection, session: PurgeSession, query: Template, page_size: int) -> Iterator[Spill]:
    """The query gives one column."""
    with tempfile.TemporaryFile() as file:
        pages = []
        with session.gate.reading(conn), conn.cursor("daybook_spill", row_factory=scalar_row) as cursor:
            # All of it is read, so the plan that is quickest to start is of no use.
            conn.execute("set local cursor_tuple_fraction = 1")
            cursor.execute(query)
            while values := cursor.fetchmany(page_size):
                session.stops.check()
                pages.append(file.tell())
                file.write(json.dumps(values).encode() + b"\n")
        yield Spill(file, pages)
