"""A test of a row against values that many rows share, such as its tenant's cutoff."""

from dataclasses import dataclass
from string.templatelib import Template


@dataclass(frozen=True)
class SharedValues:
    name: str
    values: Template
    """A SELECT of one row. It reads the row that is judged."""

    def in_place(self, test: Template) -> Template:
        """It stands anywhere, and works the values out for each row."""
        return t"(select {test:q} from ({self.values:q}) {self.name:i})"

    def joined(self, is_needed: Template | None = None) -> Template:
        """Follows the table in a FROM list, where PostgreSQL can remember the values for the next such row.

        They are null for a row that does not need them, since a user's SQL may fail on it.
        """
        values, need, before = t"select * from ({self.values:q}) {self.name:i}", f"{self.name}_need", t""
        if is_needed is not None:
            before = t" cross join lateral (select {is_needed:q} as {need:i} offset 0) {need:i}"
            values += t" where {need:i}.{need:i}"
        # An inner join would take the row's test in, and the values would be remembered for no other row.
        return t"{before:q} left join lateral ({values:q} offset 0) {self.name:i} on true"
