"""One scan: rules fire, events fan out, sources are read, and the ledger says so."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice

from daybook.common.progress import Progress
from daybook.common.text import instant
from daybook.ledger import runs
from daybook.ledger.database import Connection, Database, now, transaction
from daybook.ledger.lease import Lease
from daybook.ledger.reminders import forgetting, rewind, scans, timing
from daybook.ledger.reminders import sources as stored_sources
from daybook.ledger.reminders.pruning import prune
from daybook.ledger.reminders.scans import ScanContext
from daybook.ledger.states import Phase
from daybook.reminders import events, rules, sources, windows
from daybook.reminders.recording import ScanStopped, conclude, recorded
from daybook.reminders.settings import SourceSettings
from daybook.reminders.source_query import BadRow, SourceFault
from daybook.reminders.sweep import Sweeper
from daybook.reminders.windows import MARGIN, Window

SOURCES_AT_ONCE = 4
CLOCK_NOTED_EVERY = timedelta(seconds=90)

log = logging.getLogger("daybook")

type Steps = Callable[[Connection, ScanContext], Iterator[int]]


@dataclass(frozen=True)
class Scanner:
    database: Database
    schedule: str
    overlap: timedelta
    history: timedelta
    sources: Mapping[str, SourceSettings]
    stop: threading.Event
    on_step: Callable[[], None] = lambda: None
    on_look: Callable[[scans.Unscanned], None] = lambda _: None
    beside_top_up: bool = False
    """In a worker. Its top-up is the second connection, and new events must wait for no long step."""

    def scan(self, origin: runs.Origin, past: tuple[datetime, datetime] | None = None) -> runs.Run:
        """Scans the live window, or a past one. Raises Busy while another scan of its kind is at work."""
        name = scans.BACKFILL if past else scans.LIVE
        with self.database.connect() as conn, self._lease(conn, name) as lease:
            started_at = now(conn).astimezone(UTC)
            if past:
                window = windows.past(*past, started_at)
            else:
                window = windows.live(conn, self.schedule, self.overlap, started_at)
            with recorded(conn, lease, window, origin) as run_id:
                horizon = min(window.end, started_at) if past else window.end
                with lease.transaction(conn):
                    scans.look_ahead(conn, started_at, horizon, None if past else run_id)
                scan = ScanContext(run_id, started_at, horizon, backfill=bool(past))
                self._run_phases(conn, lease, run_id, scan, window)
            if not past:
                self._follow(forgetting.steps(conn), lease)
                prune(conn, self.history)
            return runs.get_run(conn, run_id)

    @contextmanager
    def _lease(self, conn: Connection, name: str) -> Iterator[Lease]:
        """With the live one, the ledger is first put right if the clock has been set back."""
        if scans.unscanned(conn).clock_went_back:
            rewind.shorten_leases(conn)
        with Lease(self.database, f"scan:{name}") as lease:
            if name == scans.LIVE and (seen := scans.unscanned(conn)).clock_went_back:
                log.warning(f"The database's clock has gone back from {instant(seen.clock_at)}.")
                with lease.transaction(conn):
                    rewind.rewind(conn)
            yield lease

    def top_up(self, conn: Connection) -> None:
        """Between scans, takes in what has been committed since. It counts toward the latest run."""
        self._follow(_take_turns(conn, self.on_look))

    def top_up_sources(self, conn: Connection) -> None:
        """Reads the moments around now from each source. A fault is left for the next scan to report."""
        for name, source in self.sources.items():
            news = scans.unscanned(conn)
            moment = news.now.astimezone(UTC)
            if news.horizon < moment or news.clock_went_back:
                return
            read_to, is_new = stored_sources.read_to(conn, name, source.digest, moment)
            scan = ScanContext(news.run_id, moment, moment + MARGIN)
            history_ends = read_to if is_new else None
            # On an ordered channel, no row may overtake one that a scan is still catching up on.
            start = min(moment - MARGIN, read_to) if timing.any_ordered(conn) else moment - MARGIN
            with suppress(SourceFault):
                self._follow(sources.take(self.database, scan, name, source, start, history_ends))

    def _follow(
        self, steps: Iterator[int], lease: Lease | None = None, progress: Progress | None = None
    ) -> None:
        """Each step is a transaction, so the work can end between any two."""
        for made in steps:
            self.on_step()
            if self.stop.is_set():
                raise ScanStopped("The scan was stopped. The next one carries on.")
            if lease:
                lease.check()
            if progress:
                progress.advance(made)

    def _run_phases(
        self, conn: Connection, lease: Lease, run_id: int, scan: ScanContext, window: Window
    ) -> None:
        progress = Progress("deliveries made")

        def phase(name: Phase, steps: Iterator[int]) -> None:
            began = time.monotonic()
            with lease.transaction(conn):
                runs.enter_phase(conn, run_id, name)
            self._follow(steps, lease, progress)
            runs.add_time(conn, run_id, name, time.monotonic() - began)

        with ThreadPoolExecutor(SOURCES_AT_ONCE, "source") as threads:
            reading = {
                name: threads.submit(self._read_source, lease, scan, window, name) for name in self.sources
            }
            fan_out = events.fan_out_in_small_steps if self.beside_top_up else events.fan_out
            with nullcontext() if self.beside_top_up else self._second_connection(lease, scan, progress):
                phase("rules", rules.fire_due(conn, scan))
                phase("events", fan_out(conn, scan))
            phase("subscribers", events.fan_in(conn, scan))
            phase("sources", (0 for _ in as_completed(reading.values())))
        faults = [f'source "{name}": {fault}.' for name, task in reading.items() if (fault := task.result())]
        with lease.transaction(conn):
            conclude(conn, run_id, scan.totals(), faults)

    @contextmanager
    def _second_connection(self, lease: Lease, scan: ScanContext, progress: Progress) -> Iterator[None]:
        """If the block takes more than a moment, events fan out on a second connection as well."""
        finished = threading.Event()

        def fan_out() -> None:
            if finished.wait(0.1):
                return
            with self.database.connect() as conn:
                while not finished.is_set():
                    self._follow(events.fan_out(conn, scan), lease, progress)
                    finished.wait(0.2)

        with ThreadPoolExecutor(1, "fan-out") as thread:
            helping = thread.submit(fan_out)
            try:
                yield
            finally:
                finished.set()
            helping.result()

    def _read_source(self, lease: Lease, scan: ScanContext, window: Window, name: str) -> str | None:
        """Each source has a window of its own, which stays open until it has been read to the end."""
        with self.database.connect() as conn:
            start, history_ends = window.start, None
            read_to, is_new = stored_sources.read_to(conn, name, self.sources[name].digest, scan.started_at)
            if not scan.backfill:
                start, history_ends = read_to - self.overlap, read_to if is_new else None
            steps = sources.take(self.database, scan, name, self.sources[name], start, history_ends)
            fault = self._fault_of(steps, lease)
            if scan.backfill:
                return str(fault) if fault else None
            covered_to = None if fault else scan.started_at
            if fault is None or isinstance(fault, BadRow):
                sweeper = Sweeper(self.database, conn, scan, name, self.sources[name])
                late_fault = self._fault_of(sweeper.steps(start), lease)
                fault = fault or late_fault
            problem = str(fault) if fault else None
            with lease.transaction(conn):
                stored_sources.note(conn, name, covered_to, problem)
            return problem

    def _fault_of(self, steps: Iterator[int], lease: Lease) -> SourceFault | None:
        try:
            self._follow(steps, lease)
        except SourceFault as fault:
            return fault
        return None


def _forget(conn: Connection, _: ScanContext) -> Iterator[int]:
    return forgetting.steps(conn)


def _take_turns(conn: Connection, on_look: Callable[[scans.Unscanned], None]) -> Iterator[int]:
    """Rules, events, subscriptions and forgetting each get a step in turn, until none has anything left."""
    at_work: dict[Steps, Iterator[int]] = {}
    horizon = None
    while True:
        on_look(news := scans.unscanned(conn))
        scan = ScanContext(news.run_id, news.now.astimezone(UTC), news.horizon.astimezone(UTC))
        if scan.started_at - news.clock_at > CLOCK_NOTED_EVERY:
            scans.look_ahead(conn, scan.started_at, scan.horizon)  # so that a leap is known afterwards
        if scan.horizon < scan.started_at or news.clock_went_back:
            return  # catching up is for a scan, which says so in the ledger
        if scan.horizon < scan.started_at + MARGIN / 4:
            with transaction(conn):
                scans.look_ahead(conn, scan.started_at, scan.started_at + MARGIN / 2)
        if scan.horizon != horizon:
            at_work, horizon = {}, scan.horizon
        waiting: dict[Steps, bool | None] = {
            rules.fire_due: news.rules,
            events.fan_out_in_small_steps: news.rules or news.events,
            events.fan_in: news.subscriptions,
            _forget: news.forgetting,
        }
        for steps, has_news in waiting.items():
            if has_news or steps in at_work:
                turns = at_work.pop(steps, None) or steps(conn, scan)
                # Two, since only the second tells that the first was the last.
                for number, made in enumerate(islice(turns, 2)):
                    if number:
                        at_work[steps] = turns
                    yield made
        if not at_work:
            return
