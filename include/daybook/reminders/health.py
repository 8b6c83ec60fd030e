"""What about scanning needs a person, and the figures behind it."""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial

from daybook.common.text import instant
from daybook.ledger.alerts import Alert
from daybook.ledger.database import Connection, now
from daybook.ledger.reminders import events, rewind, rules, scans, sources

ALLOWED_GAP = timedelta(minutes=3)
_alert = partial(Alert, job="scan")


def alerts(conn: Connection) -> Iterator[Alert]:
    if problem := _stopped(conn):
        action = "Unpause the daybook_reminders DAG, or start `daybook worker`. The next scan catches up."
        yield _alert("scans_stopped", "reminders", problem, action)
    yield from _clock(conn)
    invalid = rules.invalid(conn)
    for rule in invalid:
        yield _alert(
            "invalid_rule",
            rule.name,
            f"This rule does not fire: {rule.problem}.",
            "Call daybook.schedule again with a corrected rule, or daybook.unschedule.",
            # The last one listed stands for those that are not.
            1 + (rule.total - len(invalid) if rule is invalid[-1] else 0),
        )
    for source in sources.list_sources(conn):
        if source.problem:
            read_to = source.covered_to or source.since
            yield _alert(
                "broken_source",
                source.name,
                f"Not read in full since {instant(read_to)}: {source.problem}.",
                f"Mend it, and check with `daybook reminders preview {source.name}`. "
                "The next scan catches up.",
            )
        if source.clash:
            yield _alert(
                "broken_source",
                source.name,
                f"The event with {source.clash} was not sent to a subscriber "
                "who had that key from this source.",
                "Prefix the source's subjects, and publish the event again under a new version.",
            )


def figures(conn: Connection) -> dict[str, float]:
    end = scans.covered_to(conn)
    invalid = rules.invalid(conn, 1)
    return {
        "scan_gap_seconds": max((now(conn) - end).total_seconds(), 0) if end else 0,
        "invalid_rules": invalid[0].total if invalid else 0,
        "broken_sources": sum(bool(source.problem) for source in sources.list_sources(conn)),
    }


def _stopped(conn: Connection) -> str | None:
    limit = now(conn) - ALLOWED_GAP
    if end := scans.covered_to(conn):
        return f"No scan has covered the time since {instant(end)}." if end < limit else None
    waiting = events.first_waiting(conn)
    return "Reminders are due, and no scan has ever finished." if waiting and waiting < limit else None


def _clock(conn: Connection) -> Iterator[Alert]:
    if (seen := scans.unscanned(conn, to_write=False)).clock_went_back:
        yield _alert(
            "clock_went_back",
            "reminders",
            f"The database's clock has shown {instant(seen.clock_at)}, and now shows {instant(seen.now)}.",
            "Check that it is right now. The next scan takes back what was decided by the later time.",
        )
    elif (last := rewind.recent(conn)) and last.misdated:
        yield _alert(
            "clock_went_back",
            "reminders",
            f"The database's clock was as far ahead as {instant(last.rewound_from)}. "
            f"Reminders that were sent early, or given their due time meanwhile: {last.misdated:,}.",
            f"See `daybook deliveries list --state delivered --since {instant(last.rewound_at)}`, "
            "and check what the application published meanwhile. This alert ends after a day.",
            last.misdated,
        )
