"""Just before a source's delivery is sent, the source is asked again. The row as it is then is what goes."""

from dataclasses import replace
from datetime import UTC, datetime

import psycopg

from daybook.channels.interface import Unsent
from daybook.channels.settings import ChannelSettings
from daybook.config.reminders import RemindersSettings
from daybook.delivery.claimed import QueuedDelivery
from daybook.ledger import silence
from daybook.ledger.database import Connection, Database, Row, cause, now
from daybook.ledger.reminders import endpoints
from daybook.ledger.reminders.sources import list_sources, resent
from daybook.reminders import sources
from daybook.reminders.source_query import BadValue, SourceFault
from daybook.scheduling.zones import zone_name

MAX_PAYLOAD_BYTES = 256 * 1024
ASK_AGAIN_SECONDS = 15
_WITHDRAWN = Unsent("cancelled", "withdrawn")


def recheck(
    database: Database, settings: RemindersSettings, name: str, deliveries: list[QueuedDelivery]
) -> list[QueuedDelivery | Unsent]:
    # A source is asked twice where some are resends, and a renamed one's rows are looked for in each.
    asked = [settings.sources[name]] if name in settings.sources else settings.sources.values()
    longest = silence.SILENCE_SECONDS + sum(2 * source.timeout.total_seconds() for source in asked)
    try:
        with database.connect() as conn, silence.answering_within(conn, longest):
            if name in settings.sources:
                answers, otherwise = _ask(conn, settings, name, deliveries), _WITHDRAWN
            elif any(source.name == name for source in list_sources(conn)):
                raise SourceFault("it is not in this worker's daybook.yaml")
            else:
                # If it was only renamed, another source has its rows.
                answers, otherwise = {}, Unsent("rejected", "source_removed")
                for other in settings.sources:
                    answers = _ask(conn, settings, other, deliveries) | answers
            return [answers.get(delivery.id, otherwise) for delivery in deliveries]
    except (SourceFault, psycopg.Error) as error:
        why = cause(error) if isinstance(error, psycopg.Error) else error
        detail = f"its source cannot be asked: {why}"
        return [Unsent("pending", "source_unavailable", detail, ASK_AGAIN_SECONDS)] * len(deliveries)


def _ask(
    conn: Connection, settings: RemindersSettings, name: str, deliveries: list[QueuedDelivery]
) -> dict[str, QueuedDelivery | Unsent]:
    """By delivery id, for those whose rows the source still has."""
    source = settings.sources[name]
    by_key = {
        (delivery.subject, delivery.version, delivery.subscriber, delivery.channel): delivery
        for delivery in deliveries
    }
    due = {key: delivery.due_at for key, delivery in by_key.items()}
    resends = resent(conn, [delivery.id for delivery in deliveries if delivery.replayed])
    again = {key: due.pop(key) for key, delivery in by_key.items() if delivery.id in resends}
    rows = sources.current(conn, name, source, due) if due else {}
    if again:
        rows |= sources.current(conn, name, source.for_resends(), again)
    too_old = now(conn).astimezone(UTC) - source.expires_after if source.expires_after else None
    return {
        delivery.id: _judge(conn, name, delivery, rows[key], settings.channels[delivery.channel], too_old)
        for key, delivery in by_key.items()
        if key in rows
    }


def _judge(
    conn: Connection,
    source: str,
    delivery: QueuedDelivery,
    row: Row | BadValue,
    channel: ChannelSettings,
    too_old: datetime | None,
) -> QueuedDelivery | Unsent:
    if isinstance(row, BadValue):
        return Unsent("rejected", "bad_row", f"For this row's payload, {row}. Correct the row, then replay.")
    if row["skip"] and source != delivery.source:
        # It needs the statement of the source's new name, to which the next scan hands it.
        return Unsent("pending", "source_unavailable", "its source was renamed", ASK_AGAIN_SECONDS)
    if row["skip"]:
        return Unsent("cancelled", "skipped")
    if too_old and not delivery.replayed and row["due_at"] <= too_old:
        return Unsent("expired", "too_late")
    if (url := sources.endpoint_url(row, channel.type)) != delivery.address:
        endpoints.add(conn, [(delivery.channel, url, delivery.subscriber)])
        return Unsent("pending", "moved", moved_to=endpoints.find_or_add(conn, delivery.channel, url))
    if len(row["payload"].encode()) > MAX_PAYLOAD_BYTES:
        return Unsent(
            "rejected", "bad_row", "The payload is over 256 KiB. Send a link to the data, then replay."
        )
    try:
        timezone = zone_name(row["timezone"]) if row["timezone"] else None
    except ValueError as error:
        if channel.reads_timezone or delivery.quiet_hours:
            return Unsent("rejected", "bad_row", f"{error}, then replay.")
        timezone = None
    secret = row["secret"] or delivery.secret
    # A claim with no zone of its own has the ledger's default, which may be newer than this worker's file.
    default_zone = channel.quiet_timezone if delivery.timezone else delivery.quiet_timezone
    return replace(
        delivery,
        payload=row["payload"],
        address=row["address"],
        secret=secret,
        timezone=timezone,
        quiet_timezone=timezone or default_zone,
        source=source,
    )
