"""Reading many of a rule's old rows in one statement."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import takewhile
from string.templatelib import Template

from daybook.common.sql import any_of, joined
from daybook.retention.selection.protection import Protection
from daybook.retention.selection.target import EVERY_ROW, Target

_SYSTEM_COLUMNS = ("tableoid", "ctid", "xmin", "xmax", "cmin", "cmax")


@dataclass(frozen=True)
class RowScan:
    """It judges as its target does, and works out once what many rows share. Its tests need its `rows`."""

    target: Target
    protection: Protection
    among: Template = EVERY_ROW
    ignoring: Collection[str] = ()
    """Reasons to stay that are not looked at."""

    @property
    def rows(self) -> Template:
        """A FROM list."""
        target, rows = self.target, t"{self.target.table.id:i}"
        old = target.old_among(self.among)
        if target.period or target.last_rows:
            # A join hides the system columns from a user's SQL that names them without their table.
            system = joined(", ", (t"{target.table.name:i}.{name:i}" for name in _SYSTEM_COLUMNS))
            rows += t" cross join lateral (select {system:q}) daybook_system"
        if (last := target.last_rows) and "among_last" not in self.ignoring:
            if self._has_full_join:
                rows += last.as_join(target.counted, old, target.version.rule.has_cutoff)
            else:
                rows += last.last_kept(target.counted, old).joined()
        if target.period:
            obstacles = target.obstacles(self.protection, old)
            earlier = [obstacles[code] for code in takewhile(lambda code: code != "within_period", obstacles)]
            rows += target.period.shared.joined(t"not {any_of(earlier):q}" if earlier else None)
        return rows

    @property
    def old(self) -> Template:
        return self._as_where(self.target.old_among(self.among))

    @property
    def reason(self) -> Template:
        return replace(self.target, is_joined=True).reason(self.protection, self.target.old_among(self.among))

    @property
    def eligible(self) -> Template:
        target = replace(self.target, is_joined=True)
        return self._as_where(target.eligible(self.protection, self.among, self.ignoring))

    @property
    def _has_full_join(self) -> bool:
        last = self.target.last_rows
        return bool(last and last.per and self.among is EVERY_ROW)

    def _as_where(self, condition: Template) -> Template:
        is_row = t"{self.target.table.name:i}.ctid is not null"
        return t"coalesce({is_row:q} and {condition:q}, false)" if self._has_full_join else condition
