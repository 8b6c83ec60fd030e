"""Reminders as the DAG, the command and the pages use them: the scan and the worker, put together."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from time import monotonic
from typing import Any

import psycopg

from daybook.api import Daybook
from daybook.api.reminders.explain import SubjectStory, explain
from daybook.api.reminders.plan import Change, plan, timing_of
from daybook.api.reminders.preview import Preview, preview
from daybook.api.reminders.repeating import repeating
from daybook.api.reminders.service import ReminderService
from daybook.api.reminders.shift import Shift
from daybook.api.reminders.watching import watch
from daybook.common.errors import Busy, LeaseLost, Refused
from daybook.common.pulse import Pulse
from daybook.config.file import ConfigFile
from daybook.config.reminders import RemindersSettings
from daybook.delivery import controls
from daybook.delivery import health as delivery_health
from daybook.delivery.channel_checks import as_stored, refusal
from daybook.delivery.nudge import Nudge
from daybook.ledger.alerts import Alert
from daybook.ledger.database import Connection, Database, now, transaction
from daybook.ledger.database_identity import require_confirmed
from daybook.ledger.kept_connections import keeping_connections
from daybook.ledger.reminders import (
    channels,
    claims,
    forgetting,
    pause,
    periods,
    rules,
    scans,
    sources,
    timing,
    write_backs,
)
from daybook.ledger.reminders.pause import PauseState
from daybook.ledger.reminders.periods import KnownPeriod
from daybook.ledger.reminders.rules import InvalidRule, ScheduledRule
from daybook.ledger.reminders.scans import ScanSummary
from daybook.ledger.reminders.sources import StoredSource
from daybook.ledger.reminders.write_backs import OwedWriteBack, WriteBackStatement
from daybook.ledger.runs import Origin, Run
from daybook.ledger.upgrade import migrate
from daybook.reminders import health as scan_health
from daybook.reminders import windows, zone_data
from daybook.reminders.recording import ScanStopped
from daybook.reminders.scan import Scanner
from daybook.reminders.sources import MAX_NAME_BYTES
from daybook.reminders.windows import MARGIN
from daybook.scheduling.clock import next_tick

__all__ = ["MARGIN", "Change", "Reminders", "ScanSummary", "SubjectStory"]

SCAN_CHECK_SECONDS = 5
WORK_CHECK_SECONDS = 2
STOP_CHECK_SECONDS = 0.1
SOURCE_SECONDS = 10
SHORT_SCAN_SECONDS = 0.2
WAKE_AHEAD = MARGIN
"""How long before a delivery is due a deferred task is woken, so that it has started by then."""

log = logging.getLogger("daybook")


@dataclass(frozen=True)
class Reminders:
    _daybook: Daybook

    def plan(self) -> list[Change]:
        """What `apply` would change or refuse. It stores nothing, and needs no ledger."""
        with self._daybook.database.connect() as conn:
            return plan(conn, self._daybook.config.reminders)

    def preview(self, source: str, start: datetime, end: datetime, limit: int = 20) -> Preview:
        """What a source gives for this window. It stores nothing, and needs no ledger."""
        with self._daybook.database.connect() as conn:
            return preview(conn, self.settings, source, start, end, limit)

    def apply(self) -> None:
        """Stores the channels and zones that the application's calls are checked against."""
        with self._daybook.ledger() as conn:
            self._apply(conn)

    def scan(
        self,
        origin: Origin,
        tick: datetime | None = None,
        until: datetime | None = None,
        stop: threading.Event | None = None,
    ) -> Run:
        """Scans the live window. A backfill scans from `tick` to `until`, by default the tick after it.

        The run is `partial` where a source failed; everything else has then been scanned.
        """
        self.prepare()
        return _scan(self._scanner(stop or threading.Event()), origin, tick, until)

    def scan_and_keep_up(self, origin: Origin, tick: datetime | None, stop: threading.Event) -> Run:
        """As `scan`. If that takes long, what is due is sent meanwhile, so that a burst holds up nothing."""
        self.prepare()
        scanner = self._scanner(stop)
        with ThreadPoolExecutor(1, "scan") as thread:
            scanning = thread.submit(_scan, scanner, origin, tick, None)
            if not wait([scanning], SHORT_SCAN_SECONDS).done:
                with self._daybook.database.connect() as conn:
                    end = windows.live_end(scanner.schedule, now(conn))
                with self._topping_up(replace(scanner, sources={})):
                    self.send(stop, more_coming=lambda: not scanning.done(), deadline=end)
        return scanning.result()

    def deliver(self, stop: threading.Event, until: datetime | None = None) -> dict[str, int]:
        """Sends each delivery when it is due, and returns as soon as nothing is due before `until`.

        With an `until` that has passed, it sends what is due now.
        """
        self.prepare()
        scanner = self._scanner(stop)
        with self._daybook.database.connect() as conn:
            moment, covered_to = now(conn), scans.covered_to(conn)
        if until is None:
            scanned_ahead = covered_to and covered_to > moment + MARGIN
            until = covered_to if scanned_ahead else windows.live_end(scanner.schedule, moment)
        elif until <= moment:
            until = None

        def top_up() -> None:
            with scanner.database.connect() as conn, suppress(ScanStopped):
                scanner.top_up(conn)

        # What was committed between the scan and this task counts as due too.
        with ThreadPoolExecutor(1, "top-up") as thread:
            first = thread.submit(top_up)
            wait([first], SHORT_SCAN_SECONDS)
            with self._topping_up(scanner) if until else nullcontext():
                counts = self.send(stop, until=until, more_coming=lambda: not first.done())
        first.result()
        return counts

    def drain(self, origin: Origin, stop: threading.Event) -> tuple[Run | None, dict[str, int]]:
        """One scan, and everything that is due now. Sending does not wait for the end of a long scan."""

        def scan_in_turn() -> Run | None:
            while not stop.is_set():
                try:
                    return self._scanner(stop).scan(origin)
                except Busy, ScanStopped:
                    stop.wait(0.2)
            return None

        self.prepare()
        with ThreadPoolExecutor(1, "scan") as thread:
            scanning = thread.submit(scan_in_turn)
            with suppress(TimeoutError):
                scanning.result(SHORT_SCAN_SECONDS)
            counts = self.send(stop, more_coming=lambda: not scanning.done())
        return scanning.result(), counts

    def serve(self, user: str, stop: threading.Event) -> dict[str, int]:
        """Scans and sends until stopped. It shares each tick's run with the DAG and with other workers."""
        return ReminderService(self._daybook, stop, user).serve()

    def work_shift(self, shift: Shift, stop: threading.Event) -> None:
        """For `ReminderService`: takes in new events and sends, under this file, until the shift is over."""
        with keeping_connections(self._daybook.database) as database:
            scanner, nudge = replace(self._scanner(shift.over), database=database), Nudge()
            with (
                _scanning_each_tick(replace(scanner, beside_top_up=True), shift),
                self._topping_up(replace(scanner, on_step=shift.topping_up.beat), nudge, shift.topping_up),
            ):
                options = {"counts": shift.counts, "leave": shift.over, "pulse": shift.sending}
                self._work(database, stop, always_on=True, nudge=nudge, **options)

    @contextmanager
    def _topping_up(
        self, scanner: Scanner, nudge: Callable[[], None] = lambda: None, pulse: Pulse | None = None
    ) -> Iterator[None]:
        def top_up(finished: threading.Event) -> None:
            with self._daybook.database.connect() as conn:  # never a kept one, since it listens
                watch(conn, scanner, nudge, finished)

        def top_up_sources(_: threading.Event) -> None:
            with scanner.database.connect() as conn:
                scanner.top_up_sources(conn)

        with (
            repeating(top_up, 0, pulse),
            repeating(top_up_sources, SOURCE_SECONDS) if scanner.sources else nullcontext(),
        ):
            yield

    def is_idle(self) -> bool:
        """Whether a worker could leave for long enough to be worth it. False where that is not known."""
        with suppress(psycopg.OperationalError), self._daybook.database.connect() as conn:
            return not self._has_work(conn, WAKE_AHEAD * 1.5)
        return False

    def wait_for_work(self, stop: threading.Event, until: datetime) -> None:
        """Takes in new events, and returns when a worker is needed, the file changes, or at `until`."""
        source, settings = self._daybook.source, self._daybook.config

        def file_changed() -> bool:
            with suppress(Refused):
                return isinstance(source, ConfigFile) and source.read() != settings
            return False

        with self._daybook.ledger() as conn:
            require_confirmed(conn)
            nudged, ask_at = threading.Event(), 0.0
            with self._topping_up(self._scanner(stop), nudged.set):
                while not (stop.is_set() or datetime.now(UTC) >= until or file_changed()):
                    if nudged.is_set() or monotonic() > ask_at:
                        nudged.clear()
                        ask_at = monotonic() + WORK_CHECK_SECONDS
                        if self._has_work(conn, WAKE_AHEAD):
                            return
                    stop.wait(STOP_CHECK_SECONDS)

    def _has_work(self, conn: Connection, within: timedelta) -> bool:
        soon = claims.can_be_sent_by(conn, list(self.settings.channels), now(conn) + within)
        return soon and not pause.read(conn).paused_at

    def send(
        self,
        stop: threading.Event,
        until: datetime | None = None,
        more_coming: Callable[[], bool] = lambda: False,
        deadline: datetime | None = None,
    ) -> dict[str, int]:
        """Sends the deliveries that scans have made, and makes none."""
        with keeping_connections(self._daybook.database) as database:
            with database.connect() as conn:
                require_confirmed(conn)
            return self._work(database, stop, until=until, more_coming=more_coming, deadline=deadline)

    def _work(self, database: Database, stop: threading.Event, **options: Any) -> dict[str, int]:
        from daybook.api.reminders.recheck import recheck
        from daybook.delivery.dispatcher import WorkerOptions
        from daybook.delivery.worker import work

        services, settings = self._daybook.services, self.settings
        ask = partial(recheck, database, settings)
        statements = [
            WriteBackStatement(name, source.on_delivered, source.timeout)
            for name, source in settings.sources.items()
            if source.on_delivered
        ]
        return work(
            WorkerOptions(database, services, settings.channels, ask, stop, write_backs=statements, **options)
        )

    def pause(self, user: str, reason: str | None = None) -> bool:
        """Stops all sending. False where it was paused already."""
        with self._daybook.ledger() as conn:
            return pause.begin(conn, user, reason)

    def resume(self) -> bool:
        """False where sending was not paused."""
        with self._daybook.ledger() as conn:
            return pause.end(conn)

    def forget(self, subscriber: str) -> int:
        """Removes their addresses, secrets and receivers' replies. Returns how many subscriptions ended."""
        if not 0 < len(subscriber.encode(errors="replace")) <= MAX_NAME_BYTES:
            raise Refused("A subscriber is 1 to 500 bytes of text. Give it as the application does.")
        with self._daybook.ledger() as conn:
            return forgetting.forget(conn, subscriber)

    def forecast(self) -> str:
        """What a worker would do now with the deliveries that are due."""
        with self._daybook.ledger() as conn:
            return controls.forecast(conn, self._daybook.source_expiries())

    def pauses(self, since: datetime, until: datetime) -> list[KnownPeriod]:
        """When sending was paused in this time."""
        with self._daybook.ledger() as conn:
            return periods.recorded(conn, {"paused": ""}, since, until)

    def explain(
        self, subject: str, subscriber: str | None = None, version: int | None = None
    ) -> SubjectStory:
        """What became of a subject, also where it has no delivery. It may run the sources' queries."""
        with self._daybook.ledger() as conn:
            settings, is_broken = self._daybook.readable_config.reminders, bool(self._daybook.file_problem)
            return explain(conn, settings, subject, subscriber, version, is_broken)

    def pause_state(self) -> PauseState:
        with self._daybook.ledger() as conn:
            return pause.read(conn)

    def rules(self, start: str = "", limit: int = 50) -> list[ScheduledRule]:
        """By name, from `start` on."""
        with self._daybook.ledger() as conn:
            return rules.list_rules(conn, start, limit)

    def invalid_rules(self) -> list[InvalidRule]:
        with self._daybook.ledger() as conn:
            return rules.invalid(conn)

    def sources(self) -> list[StoredSource]:
        with self._daybook.ledger() as conn:
            return sources.list_sources(conn)

    def write_backs(self, source: str | None = None, limit: int = 50) -> list[OwedWriteBack]:
        """Deliveries whose `on_delivered` has yet to succeed, oldest first."""
        with self._daybook.ledger() as conn:
            return write_backs.owed(conn, source, None, limit)

    def dismiss_write_backs(self, source: str) -> int:
        """Gives up on all that this source owes. Nothing is sent again because of it."""
        with self._daybook.ledger() as conn:
            return write_backs.dismiss(conn, source)

    def scans(self, since: datetime, until: datetime, limit: int = 2000) -> list[ScanSummary]:
        """Those whose windows touch this period, latest first."""
        with self._daybook.ledger() as conn:
            return scans.list_scans(conn, since, until, limit)

    def covered_to(self) -> datetime | None:
        """The end of the last live window that was scanned."""
        with self._daybook.ledger() as conn:
            return scans.covered_to(conn)

    def alerts(self) -> list[Alert]:
        if self._daybook.config.reminders is None:
            return []
        with self._daybook.ledger() as conn:
            return [*scan_health.alerts(conn), *delivery_health.alerts(conn)]

    def figures(self) -> dict[str, float]:
        with self._daybook.ledger() as conn:
            return scan_health.figures(conn) | delivery_health.figures(conn)

    @property
    def settings(self) -> RemindersSettings:
        if self._daybook.config.reminders is None:
            raise Refused("daybook.yaml has no reminders section. Add one; `reminders: {}` sends webhooks.")
        return self._daybook.config.reminders

    def prepare(self) -> None:
        """As `apply`, after setting up the ledger. An unconfirmed copy is refused."""
        _ = self.settings  # a file without reminders is refused before anything is set up
        with self._daybook.database.connect() as conn:
            migrate(conn)
            require_confirmed(conn)
            self._apply(conn)

    def _apply(self, conn: Connection) -> None:
        if (settings := self._daybook.config.reminders) is not None:
            stored = channels.by_name(conn)
            for name, channel in settings.channels.items():
                if problem := refusal(conn, name, channel, stored.get(name)):
                    raise Refused(problem)
            with transaction(conn):
                channels.store(
                    conn, [as_stored(name, channel) for name, channel in settings.channels.items()]
                )
                timing.store(conn, [timing_of(name, channel) for name, channel in settings.channels.items()])
            sources.follow_file(conn, settings.sources)
        zone_data.follow_release(conn)

    def _scanner(self, stop: threading.Event) -> Scanner:
        chosen, database = self.settings, self._daybook.database
        return Scanner(database, chosen.schedule, chosen.overlap, chosen.history, chosen.sources, stop)


def _scan(scanner: Scanner, origin: Origin, tick: datetime | None, until: datetime | None) -> Run:
    if origin.trigger == "backfill" and tick:
        return scanner.scan(origin, (tick, until or next_tick(scanner.schedule, tick)))
    return scanner.scan(origin)


def _scanning_each_tick(scanner: Scanner, shift: Shift) -> AbstractContextManager[None]:
    owed = shift.scans_first
    # A step of a scan can hold a source's count and then its query.
    longest = max((source.timeout for source in scanner.sources.values()), default=timedelta())
    shift.scanning.extra_seconds = 2 * longest.total_seconds()

    def scan_this_tick(_: threading.Event) -> float | None:
        nonlocal owed
        with scanner.database.connect() as conn, transaction(conn):
            covered_to, seen = scans.covered_to(conn), scans.unscanned(conn)
        is_covered = covered_to and covered_to >= windows.live_end(scanner.schedule, seen.now)
        is_due = owed or not is_covered or seen.clock_went_back
        if shift.scans_as is None:
            # After an outage at the tick, no new event would be taken in until the next one.
            is_due = not is_covered and seen.horizon < seen.now
        if shift.over.is_set() or not is_due:
            return min((next_tick(scanner.schedule, seen.now) - seen.now).total_seconds(), SCAN_CHECK_SECONDS)
        with suppress(Busy, LeaseLost):
            origin = Origin("scheduled", shift.scans_as)
            if problem := replace(scanner, on_step=shift.scanning.beat).scan(origin).message:
                log.warning(problem)
            owed = False
        return None

    return repeating(scan_this_tick, 1, shift.scanning)
