"""What one exchange claims. Endpoints with a backlog take turns, so it is short however many they are.

A turn is also cheaper than a share of each exchange, since the database pays for each endpoint it serves.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import monotonic

from daybook.delivery.endpoint_sender import FIRST_CLAIM, EndpointSender
from daybook.ledger.reminders.claims import EndpointReport

LONGEST_WAIT_SECONDS = 1
"""For a turn. After much longer, the endpoint's connections would be closed as idle."""
FEWEST_DELIVERIES = 40
DELIVERIES_A_SECOND = 6000
"""Of the time that even a short exchange takes."""


@dataclass(frozen=True)
class Ration:
    endpoints: int
    deliveries: int
    """These two count only the endpoints that have a backlog. The others never wait."""
    read_ahead: int
    """Deliveries that are claimed before there is room to send them, for all endpoints together."""

    def reports(
        self, senders: Mapping[int, EndpointSender], wants_more: Callable[[EndpointSender], bool]
    ) -> dict[int, EndpointReport]:
        poll_seconds, most_ahead = len(senders) / 1000, self.read_ahead // max(len(senders), 1)
        turns_left, deliveries_left, now = self.endpoints, self.deliveries, monotonic()
        reports = {}
        for endpoint, sender in sorted(senders.items(), key=lambda each: each[1].asked_at):
            room, waits = sender.room(wants_more(sender), poll_seconds, most_ahead), False
            if room and sender.has_backlog:
                is_overdue = now - (sender.waiting_since or now) > LONGEST_WAIT_SECONDS
                waits = min(turns_left, deliveries_left) <= 0 and not is_overdue
                room = 0 if waits else min(room, self.deliveries)
                turns_left, deliveries_left = turns_left - 1, deliveries_left - room
            reports[endpoint] = sender.report(room, waits)
        return reports


USUAL = Ration(endpoints=200, deliveries=10_000, read_ahead=3000)


def short(quickest: float) -> Ration:
    """While events come due at once, since each waits for the exchange under way and then for its own.

    It grows with the seconds of the quickest recent exchange, or a distant database would starve backlogs.
    """
    deliveries = max(FEWEST_DELIVERIES, int(quickest * DELIVERIES_A_SECOND))
    return Ration(deliveries // FIRST_CLAIM, deliveries, read_ahead=300)
