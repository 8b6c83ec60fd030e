"""One endpoint's deliveries inside a worker: its concurrency and its read-ahead."""

import asyncio
import logging
import math
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from time import monotonic

from daybook.channels.interface import Channel, Outcome, Unsent
from daybook.channels.settings import ChannelSettings
from daybook.delivery.breaker import Breaker
from daybook.delivery.claimed import QueuedDelivery
from daybook.delivery.results import MAY_HAVE_ARRIVED, Results
from daybook.delivery.widening import Widening
from daybook.delivery.write_back import SuccessRecorder
from daybook.ledger.reminders.claims import DeliveryReport, EndpointReport
from daybook.scheduling.quiet_hours import quiet_until

FRESH_SECONDS = 0.5
"""The claim is the check for cancellation. A delivery that has waited longer goes back unsent."""
READ_AHEAD_SECONDS = 0.2
MAX_READ_AHEAD = 300
FIRST_CLAIM = 4
"""As in daybook.claim."""

log = logging.getLogger("daybook")


@dataclass(frozen=True)
class SenderContext:
    """What a worker's senders share."""

    tasks: asyncio.TaskGroup
    results: Results
    check_lease: Callable[[], None]
    wake: asyncio.Event
    now: Callable[[], datetime]
    """By the database's clock."""
    recorders: Mapping[str | None, SuccessRecorder]
    """Of the sources that have `on_delivered`."""
    widening: Widening = field(default_factory=Widening)


class EndpointSender:
    def __init__(
        self, first: QueuedDelivery, channel: Channel, settings: ChannelSettings, context: SenderContext
    ) -> None:
        self.held: dict[str, int] = {}
        """Claimed, with no result yet: the size of each payload, by id."""
        self.stalled = 0
        """How many of those wait for a slow source, and so take up no room."""
        self.opened_at = self.asked_at = monotonic()
        self.waiting_since: float | None = None
        """For its turn to claim."""
        self._unfilled = min(first.concurrency, FIRST_CLAIM)
        self._channel = channel
        self._settings = settings
        self._max_repeats = math.inf if channel.max_repeats is None else channel.max_repeats
        self._context = context
        self._concurrency = first.concurrency
        self._breaker = Breaker(first.failures, settings)
        self._waiting: deque[tuple[QueuedDelivery, float]] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._starting = 0
        self._width = 1
        """The most requests that it has had in flight."""
        self._latency = 1.0
        self._finished = self._deferred = 0
        self._low_water = 0
        # What the database has yet to hear.
        self._changes = self._reported_changes = 1
        self._reported_health_changes = 0
        self._reporting = 0, 0

    @property
    def has_backlog(self) -> bool:
        """Whether its last claim got all that it had room for."""
        return self._unfilled <= 0

    def hold(self, delivery: QueuedDelivery) -> None:
        self.held[delivery.id] = 0
        self._unfilled -= 1
        self._concurrency = delivery.concurrency

    def send(self, deliveries: list[QueuedDelivery]) -> None:
        now = monotonic()
        for delivery in deliveries:
            if delivery.unknown_attempts > self._max_repeats:
                # Only a lost worker leaves one pending.
                self.skip(delivery, Unsent("exhausted", "worker_lost", MAY_HAVE_ARRIVED))
            elif delivery.quiet_hours and (
                until := quiet_until(
                    delivery.quiet_hours, delivery.quiet_timezone or "UTC", self._context.now()
                )
            ):
                self._record(delivery, self._context.results.of_deferral(delivery, until))
                self._deferred += 1
                self._context.wake.set()
            else:
                self.held[delivery.id] = len(delivery.payload)
                self._waiting.append((delivery, now))
        self._low_water = len(self._waiting) // 2
        if self._breaker.stops(deliveries[0].failures):
            self.give_back()  # claimed before the database heard of the trouble
        while len(self._tasks) < self._width and self._start_task():
            pass
        if self._width < self._concurrency:
            self._context.widening.ask(self._widen)

    def skip(self, delivery: QueuedDelivery, unsent: Unsent) -> None:
        self._record(delivery, self._context.results.of_unsent(delivery, unsent))

    def give_back(self, older_than: float = 0) -> None:
        limit = monotonic() - older_than
        while self._waiting and self._waiting[0][1] <= limit:
            self.drop(self._waiting.popleft()[0])

    def drop(self, delivery: QueuedDelivery) -> None:
        """It goes back to the queue unsent."""
        self.held.pop(delivery.id, None)
        self._changes += 1

    def abandon(self) -> None:
        """Cuts off what is in flight, which is recorded as unknown."""
        for task in self._tasks:
            task.cancel()

    def room(self, wants_more: bool, poll_seconds: float, most_ahead: int) -> int:
        """How many deliveries it would claim now."""
        self.give_back(FRESH_SECONDS)
        changed = self._changes != self._reported_changes
        asks = wants_more and (changed or self.waiting_since or monotonic() > self.asked_at + poll_seconds)
        return self._room(min(MAX_READ_AHEAD, most_ahead)) if asks else 0

    def report(self, room: int, waits: bool) -> EndpointReport:
        """What the next exchange says about this endpoint. While it waits, it stays with this worker."""
        self._reporting = self._changes, self._breaker.changes
        self.waiting_since = (self.waiting_since or monotonic()) if waits else None
        if self._changes == self._reported_changes and not room and (self.held or waits):
            return {}
        if room:
            self.asked_at, self._unfilled, self._finished, self._deferred = monotonic(), room, 0, 0
        report: EndpointReport = {"sending": "{" + ",".join(self.held) + "}", "room": room}
        if waits:
            report["waits"] = True
        if self._breaker.changes != self._reported_health_changes:
            report |= self._breaker.report()
        return report

    def reported(self, heard: bool) -> None:
        if heard:
            self._reported_changes, self._reported_health_changes = self._reporting
        else:
            self._changes += 1  # the lost reply may have held a claim

    def _room(self, most_ahead: int) -> int:
        """Enough to stay busy until the next exchange, and growing only as fast as sends succeed."""
        widening = self._context.widening
        reach = max(max(len(self._tasks), 1) + max(widening.spare(self._latency), 0), 1 + widening.share)
        in_flight = min(self._concurrency, 4 * self._width, reach) * self._channel.batch_size
        ahead = int(min(in_flight * READ_AHEAD_SECONDS / self._latency, 4 * self._finished, most_ahead))
        # A deferral takes no time, however slow the receiver is.
        ahead = max(ahead, min(2 * self._deferred, MAX_READ_AHEAD))
        room = in_flight + ahead - len(self.held) + self.stalled
        return room if room > ahead // 3 else 0

    def _widen(self) -> bool:
        if started := self._start_task():
            self._width = max(self._width, len(self._tasks))
        return started

    def _start_task(self) -> bool:
        """False where the endpoint is at its limit, or another task would find nothing to send."""
        spoken_for = self._starting * self._channel.batch_size
        if len(self._waiting) <= spoken_for or not self._has_room_for(1):
            return False
        self._context.widening.count(bool(self._tasks), 1)
        self._starting += 1
        self._tasks.add(self._context.tasks.create_task(self._keep_sending()))
        return True

    def _has_room_for(self, more: int) -> bool:
        """Its first request waits for no other endpoint. An operator may have lowered its concurrency."""
        tasks, widening = len(self._tasks) + more, self._context.widening
        return tasks == 1 or (
            tasks <= self._concurrency
            and (widening.spare(self._latency) >= more or tasks <= 1 + widening.share)
        )

    async def _keep_sending(self) -> None:
        self._starting -= 1
        waiting, size = self._waiting, self._channel.batch_size
        try:
            while waiting and self._has_room_for(0):
                started = monotonic()
                if started - waiting[0][1] > FRESH_SECONDS:
                    self.give_back(FRESH_SECONDS)
                    continue
                self._context.check_lease()
                deliveries = [waiting.popleft()[0] for _ in range(min(size, len(waiting)))]
                if len(waiting) < self._low_water:
                    self._low_water = 0
                    self._context.wake.set()
                try:
                    outcomes = await self._channel.send([*deliveries])
                except asyncio.CancelledError:
                    cut_off = Outcome("unknown", detail="the worker was stopped")
                    self._finish(deliveries, [cut_off] * len(deliveries), started)
                    raise
                except Exception as error:
                    # One delivery that trips a library must not stop every other.
                    log.exception(f"Sending delivery {deliveries[0].id} failed unexpectedly.")
                    outcomes = [Outcome("unknown", detail=type(error).__name__)] * len(deliveries)
                self._finish(deliveries, self._breaker.weigh(outcomes), started)
                if self._breaker.stops():
                    self.give_back()
        finally:
            self._tasks.discard(asyncio.current_task())
            self._context.widening.count(bool(self._tasks), -1)
            self._context.wake.set()

    def _finish(self, deliveries: list[QueuedDelivery], outcomes: list[Outcome], started: float) -> None:
        ended = monotonic()
        self._latency = (self._latency + max(ended - started, 1e-5)) / 2
        for delivery, outcome in zip(deliveries, outcomes, strict=True):
            report = self._context.results.of_attempt(
                delivery, outcome, self._settings.retry, self._max_repeats, started, ended
            )
            self._record(delivery, report)

    def _record(self, delivery: QueuedDelivery, report: DeliveryReport) -> None:
        recorder = self._context.recorders.get(delivery.source)
        if recorder and (report["state"] == "delivered" or report.get("reason_code") == "skipped"):
            recorder.add(report, partial(self._written_back, delivery))
        else:
            self._context.results.keep(report)
            self._let_go(delivery)

    def _written_back(self, delivery: QueuedDelivery) -> None:
        self._let_go(delivery)
        self._context.wake.set()

    def _let_go(self, delivery: QueuedDelivery) -> None:
        self.held.pop(delivery.id, None)
        self._finished += 1
        self._changes += 1


def feed(senders: Mapping[int, EndpointSender], deliveries: list[QueuedDelivery]) -> None:
    by_endpoint: dict[int, list[QueuedDelivery]] = defaultdict(list)
    for delivery in deliveries:
        by_endpoint[delivery.endpoint_id].append(delivery)
    for endpoint, its_deliveries in by_endpoint.items():
        senders[endpoint].send(its_deliveries)
