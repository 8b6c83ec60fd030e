"""Each row's own period, such as its tenant's."""

from dataclasses import dataclass
from string.templatelib import Template

from daybook.common.errors import Refused
from daybook.ledger.database import Connection
from daybook.retention.catalog.expressions import Value, resolve
from daybook.retention.catalog.tables import Table
from daybook.retention.policy.clock import RunClock
from daybook.retention.policy.parts import OwnPeriod
from daybook.retention.selection.shared_values import SharedValues

OWN_CUTOFF = t"daybook_cutoff"


@dataclass(frozen=True)
class RowPeriod:
    value: Value
    has_floor: bool
    clock: RunClock
    timezone: str

    @property
    def cutoff(self) -> Template:
        return self.shared.in_place(OWN_CUTOFF)

    @property
    def shared(self) -> SharedValues:
        """OWN_CUTOFF. It is null for a row kept for good, which is also written as 0, -1 or a huge number."""
        clock, period = self.clock, t"daybook_period"
        by_days = t"({clock.day:l}::timestamp - {period:q}) at time zone {self.timezone:l}"
        # Minutes and hours count from the instant, as they do in a plain `keep`.
        by_hours = t"{clock.now:l} - {period:q}"
        own = t"case date_trunc('day', {period:q}) when '0' then {by_hours:q} else {by_days:q} end"
        floor = t"{clock.cutoff:l}" if self.has_floor else t"null::timestamptz"
        # OFFSET has the period worked out once.
        return SharedValues(
            "daybook_own",
            t"select case when {period:q} <= '0' then {floor:q}"
            t" when {period:q} <= '200 years' then least({own:q}, {clock.cutoff:l}) end as {OWN_CUTOFF:q}"
            t" from (select {self.value.sql:q}::interval as {period:q} offset 0) daybook_kept",
        )


def bind_period(conn: Connection, table: Table, keep: OwnPeriod, clock: RunClock, timezone: str) -> RowPeriod:
    value = resolve(conn, table, keep, clock.now)
    if value.base != "interval":
        raise Refused(
            f"keep: {value.name} is {value.type}, and no unit is guessed. "
            "Give an interval, such as `days * interval '1 day'`."
        )
    return RowPeriod(value, keep.at_least is not None, clock, timezone)
