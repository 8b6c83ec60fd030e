"""A worker's life under one lease: exchange with the database, feed the senders, and wind down."""

import asyncio
import logging
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from time import monotonic

import psycopg

from daybook.channels import open_channel
from daybook.channels.interface import Channel
from daybook.channels.settings import ChannelSettings
from daybook.common.errors import Refused
from daybook.common.progress import Progress
from daybook.common.pulse import Pulse
from daybook.common.services import Services
from daybook.delivery import rations
from daybook.delivery.claimed import QueuedDelivery
from daybook.delivery.endpoint_sender import EndpointSender, SenderContext, feed
from daybook.delivery.nudge import Nudge
from daybook.delivery.queue import Queue
from daybook.delivery.rechecks import Recheck, Rechecks
from daybook.delivery.recovery import lost_workers, recover
from daybook.delivery.results import Results
from daybook.delivery.write_back import SuccessRecorder
from daybook.ledger import database_identity
from daybook.ledger.database import Database, cause, is_contention, is_outage
from daybook.ledger.lease import Lease
from daybook.ledger.reminders.claims import QueueStatus
from daybook.ledger.reminders.write_backs import WriteBackStatement
from daybook.ledger.silence import answering_within

MAX_ENDPOINTS = 2000
NEW_ENDPOINTS_AT_ONCE = 200
TURN_SECONDS = 5
"""In a worker that serves all the endpoints it can, one makes way for another after this long."""
JUST_DUE_SECONDS = 1
HURRY_SECONDS = 5
"""After an event that has just come due, exchanges are short for this long."""
POLL_SECONDS = 0.05
IDLE_SECONDS = 5
"""Between exchanges, for a worker that holds nothing and is nudged when there is something to send."""
MIN_GAP_SECONDS = 0.005
UPKEEP_SECONDS = 3
CONTENTION_SECONDS = 20
"""How long an exchange that deadlocks or times out is tried again."""
STALE_SECONDS = 1
"""An exchange that took longer may have waited for a lock after it claimed, and so missed a cancellation."""
MOST_STALE_IN_A_ROW = 3
"""Beyond this the database is simply slow, and giving claims back would send nothing."""
GRACE_SECONDS = 8
"""How long attempts in flight may go on after a stop."""

log = logging.getLogger("daybook")


@dataclass(frozen=True)
class WorkerOptions:
    database: Database
    services: Services
    channels: Mapping[str, ChannelSettings]
    recheck: Recheck
    stop: threading.Event
    always_on: bool = False
    until: datetime | None = None
    """With an end, it leaves as soon as nothing is due before then. With none, when nothing is due now."""
    more_coming: Callable[[], bool] = lambda: False
    """Whether a scan is still making deliveries, which it then stays for."""
    deadline: datetime | None = None
    """It leaves then at the latest. Unlike `until`, it waits for nothing that is not yet due."""
    write_backs: Sequence[WriteBackStatement] = ()
    counts: Counter[str] = field(default_factory=Counter)
    leave: threading.Event = field(default_factory=threading.Event)
    """Like `stop`, but attempts in flight get all of their time."""
    pulse: Pulse = field(default_factory=lambda: Pulse("Sending"))
    nudge: Nudge | None = None
    """Called when there may be something to send. Without one, the worker polls."""

    @property
    def ending(self) -> bool:
        return self.stop.is_set() or self.leave.is_set()


class Dispatcher:
    def __init__(self, options: WorkerOptions, lease: Lease) -> None:
        self._options = options
        self._lease = lease
        self._queue = Queue(options.database, lease, list(options.channels))
        self._channels: dict[str, Channel] = {}
        self._senders: dict[int, EndpointSender] = {}
        self._results = Results(options.counts)
        self._progress = Progress("deliveries")
        self._closing = self._in_a_copy = False
        self._contended_since: float | None = None
        self._slow_in_a_row = 0
        self._waits_for = ""
        self._durations: deque[float] = deque(maxlen=1000)
        """Of the latest exchanges that had something to record."""
        self._recorders: dict[str | None, SuccessRecorder] = {}
        self._clock = datetime.now(UTC), monotonic()
        self._exchanged_at = self._hurry_until = 0.0

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for statement in self._options.write_backs:
                    self._recorders[statement.source] = SuccessRecorder(
                        self._options.database, self._lease, statement, self._results, tasks
                    )
                self._context = SenderContext(
                    tasks, self._results, self._lease.check, asyncio.Event(), self._now, self._recorders
                )
                self._rechecks = Rechecks(self._options.recheck, self._senders, self._context)
                upkeep = tasks.create_task(self._repeat_upkeep())
                if self._options.nudge:
                    self._options.nudge.listener = partial(
                        _set_from_thread, asyncio.get_running_loop(), self._context.wake
                    )
                widening = tasks.create_task(self._context.widening.run())
                await self._work()
                await self._wind_down()
                upkeep.cancel()
                widening.cancel()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            for recorder in self._recorders.values():
                recorder.close()
            await asyncio.gather(
                self._queue.close(), *(channel.close() for channel in self._channels.values())
            )
        if self._in_a_copy:
            raise Refused(f"{database_identity.UNCONFIRMED} {database_identity.FIX}")

    async def _work(self) -> None:
        options = self._options
        while not options.ending:
            self._lease.check()
            if (status := await self._exchange()) is None:
                continue
            self._in_a_copy |= not status.identity_matches
            (options.pulse.fail if self._in_a_copy else options.pulse.beat)()
            end = options.until or options.deadline
            if self._in_a_copy or (end and status.now >= end):
                break
            stays = options.always_on or self._senders or options.more_coming()
            if not stays and (status.paused or not await self._work_remains()):
                break
            longest = IDLE_SECONDS if options.nudge and not self._senders else POLL_SECONDS
            next_wake = (status.next_wake - status.now).total_seconds() if status.next_wake else longest
            await self._rest(min(next_wake, longest))

    async def _wind_down(self) -> None:
        self._closing = True
        stopped_at = None
        self._rechecks.cancel()
        while self._senders:
            stopped_at = stopped_at or (monotonic() if self._options.stop.is_set() else None)
            out_of_time = stopped_at and monotonic() > stopped_at + GRACE_SECONDS
            for sender in self._senders.values():
                sender.give_back()
                if out_of_time:
                    sender.abandon()
            await self._rest(POLL_SECONDS)
            if await self._exchange() is None and out_of_time:
                log.warning("Stopping without the database. Another worker will recover these claims.")
                return

    async def _exchange(self) -> QueueStatus | None:
        """None where the database is away. What was to be recorded is then kept for the next call."""
        self._exchanged_at = monotonic()
        max_new = 0 if self._closing else min(NEW_ENDPOINTS_AT_ONCE, MAX_ENDPOINTS - len(self._senders))
        turn_began = monotonic() - TURN_SECONDS
        hurries = monotonic() < self._hurry_until
        ration = rations.short(min(self._durations, default=0)) if hurries else rations.USUAL
        held = ration.reports(
            self._senders, lambda sender: not self._closing and (max_new > 0 or sender.opened_at > turn_began)
        )
        self._context.widening.paused = any(sender.waiting_since for sender in self._senders.values())
        if self._context.widening.paused:
            self._context.wake.set()
        emptied = [
            endpoint
            for endpoint, sender in self._senders.items()
            if not (sender.held or sender.waiting_since)
        ]
        held_bytes = sum(sum(sender.held.values()) for sender in self._senders.values())
        recorded = len(self._results)
        try:
            deliveries, status = await self._queue.exchange(self._results.report(), held, max_new, held_bytes)
        except psycopg.Error as error:
            for sender in self._senders.values():
                sender.reported(heard=False)
            await self._sit_out(error)
            return None
        self._contended_since, self._waits_for, self._clock = None, "", (status.now, monotonic())
        self._results.forget(recorded)
        if recorded:
            self._durations.append(monotonic() - self._exchanged_at)
            self._progress.advance(recorded)
        for sender in self._senders.values():
            sender.reported(heard=True)
        for endpoint in set(emptied).difference(delivery.endpoint_id for delivery in deliveries):
            del self._senders[endpoint]
        self._hand_out(deliveries)
        return status

    def _now(self) -> datetime:
        """The database's clock, as of the last exchange and the time since."""
        shown, seen_at = self._clock
        return shown.astimezone(UTC) + timedelta(seconds=monotonic() - seen_at)

    def _hand_out(self, deliveries: list[QueuedDelivery]) -> None:
        by_source: dict[str | None, list[QueuedDelivery]] = defaultdict(list)
        firsts = {each.endpoint_id: each for each in deliveries if each.endpoint_id not in self._senders}
        for delivery in deliveries:
            (self._senders.get(delivery.endpoint_id) or self._open_sender(delivery)).hold(delivery)
            by_source[delivery.source].append(delivery)
        if deliveries and self._are_claims_stale():
            for delivery in deliveries:
                self._senders[delivery.endpoint_id].drop(delivery)
            self._context.wake.set()
            return
        fresh = self._now() - timedelta(seconds=JUST_DUE_SECONDS)
        if any(each.due_at > fresh and not self._senders[key].has_backlog for key, each in firsts.items()):
            self._hurry_until = monotonic() + HURRY_SECONDS
        for source, claimed in by_source.items():
            if source is None:
                feed(self._senders, claimed)
            else:
                self._rechecks.start(source, claimed)

    def _are_claims_stale(self) -> bool:
        is_slow = monotonic() > self._exchanged_at + STALE_SECONDS
        self._slow_in_a_row = self._slow_in_a_row + 1 if is_slow else 0
        return 0 < self._slow_in_a_row <= MOST_STALE_IN_A_ROW

    def _open_sender(self, first: QueuedDelivery) -> EndpointSender:
        settings = self._options.channels[first.channel]
        if first.channel not in self._channels:
            self._channels[first.channel] = open_channel(settings, self._options.services)
        sender = self._senders[first.endpoint_id] = EndpointSender(
            first, self._channels[first.channel], settings, self._context
        )
        return sender

    async def _rest(self, seconds: float) -> None:
        wake, until = self._context.wake, monotonic() + seconds
        await asyncio.sleep(self._exchanged_at + MIN_GAP_SECONDS - monotonic())
        while not wake.is_set() and (left := until - monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, POLL_SECONDS)):
                    await wake.wait()
            if self._options.ending or self._in_a_copy:
                break
        wake.clear()

    async def _work_remains(self) -> bool:
        try:
            return self._rechecks.putting_off or await self._queue.work_remains(self._options.until)
        except psycopg.OperationalError:
            return True  # if it lasts, the next exchange meets it too

    async def _sit_out(self, error: psycopg.Error) -> None:
        """An outage or a lock is waited out while the lease holds. Any other lasting error is raised."""
        self._options.pulse.fail()
        if is_outage(error) or isinstance(error, psycopg.errors.LockNotAvailable):
            self._contended_since = None
        else:
            self._contended_since = self._contended_since or monotonic()
            if not (is_contention(error) and monotonic() < self._contended_since + CONTENTION_SECONDS):
                raise error
        if cause(error) != self._waits_for:
            self._waits_for = cause(error)
            log.warning(f"Waiting for the database: {self._waits_for}")
        if is_outage(error):
            await self._queue.close()
        self._lease.check()
        await asyncio.sleep(0.2)

    async def _repeat_upkeep(self) -> None:
        while True:
            try:
                if not await asyncio.to_thread(self._upkeep):
                    self._in_a_copy = True
            except psycopg.Error as error:
                if not (is_outage(error) or is_contention(error)):
                    raise
            await asyncio.sleep(UPKEEP_SECONDS)

    def _upkeep(self) -> bool:
        """Returns whether this is still the ledger's own database."""
        with self._options.database.connect() as conn, answering_within(conn):
            # An idle exchange passes no fence, so this is where an idle worker hears of an upgrade.
            with self._lease.transaction(conn):
                # The ledger must learn of a restarted server, or a later new address looks like a clone.
                confirmed = database_identity.recognise(conn)
                lost = lost_workers(conn, self._lease.name)
            recover(self._options.database, conn, lost)
        return confirmed


def _set_from_thread(loop: asyncio.AbstractEventLoop, event: asyncio.Event) -> None:
    with suppress(RuntimeError):  # the loop has ended, with its lease
        loop.call_soon_threadsafe(event.set)
