"""Follows daybook.yaml for a worker that stays on."""

import logging
from dataclasses import replace
from time import monotonic

import psycopg

from daybook.api import Daybook
from daybook.common.errors import DaybookError, Refused
from daybook.config.file import ConfigFile
from daybook.ledger.database import described, is_contention, is_outage

SETTLE_SECONDS = 1.0
"""A change must stand this long. Half of a file can be valid, and would drop the other half's sources."""
RETRY_SECONDS = 30.0
"""A refusal may have its cause outside the file, so it is asked again."""

log = logging.getLogger("daybook")


class FileWatch:
    def __init__(self, daybook: Daybook) -> None:
        self.daybook = daybook
        """With the last good file."""
        self._seen: bytes | None = None
        self._try_at: float | None = monotonic()
        self._said: str | None = None

    def follow(self) -> bool:
        """Applies the file if it has changed. True where the reminders' settings are now different."""
        file = self.daybook.source
        if not isinstance(file, ConfigFile):
            return False
        if (content := file.content()) != self._seen:
            self._seen, self._try_at = content, monotonic() + SETTLE_SECONDS
        if self._try_at is None or monotonic() < self._try_at:
            return False
        try:
            return self._take(file)
        except psycopg.Error as error:
            if not (is_outage(error) or is_contention(error)):
                self._keep_last_good(described(error))
        except DaybookError as error:
            self._keep_last_good(str(error))
        except Exception as error:
            # A plug-in's check of its settings may raise anything.
            self._keep_last_good(repr(error))
        return False

    def _take(self, file: ConfigFile) -> bool:
        old, new = self.daybook, replace(self.daybook)
        config = new.config
        if file.content() != self._seen:
            return False
        if config.connection != old.config.connection:
            raise Refused("Its connection has changed. Restart the worker to move it to another database.")
        if differs := config.reminders != old.config.reminders:
            new.reminders.prepare()
        if differs or self._said:
            log.warning(f"Now working from the changed {file.path}.")
        self.daybook, self._try_at, self._said = new, None, None
        return differs

    def _keep_last_good(self, problem: str) -> None:
        if problem != self._said:
            log.warning(f"The changed file cannot be used, so the last good one stays in force. {problem}")
        self._try_at, self._said = monotonic() + RETRY_SECONDS, problem
