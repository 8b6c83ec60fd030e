"""Reading many of a rule's old rows in one statement."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import takewhile
from string.templatelib import Template

from daybook.common.sql import any_of
from daybook.retention.selection.protection import Protection
from daybook.retention.selection.target import EVERY_ROW, Target


@dataclass(frozen=True)
class Scan:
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
        if target.period:
            obstacles = target.obstacles(self.protection, self.old)
            earlier = [obstacles[code] for code in takewhile(lambda code: code != "within_period", obstacles)]
            rows += target.period.shared.joined(t"not {any_of(earlier):q}" if earlier else None)
        if target.last_rows and "among_last" not in self.ignoring:
            rows += target.last_rows.last_kept(target.counted, self.old, self.among is EVERY_ROW).joined()
        return rows

    @property
    def old(self) -> Template:
        return self.target.old_among(self.among)

    @property
    def reason(self) -> Template:
        return replace(self.target, is_joined=True).reason(self.protection, self.old)

    @property
    def eligible(self) -> Template:
        return replace(self.target, is_joined=True).eligible(self.protection, self.among, self.ignoring)
