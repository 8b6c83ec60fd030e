"""What stands in for `deliver` while it is deferred. It polls, so it works behind PgBouncer."""

import asyncio
import threading
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any

import psycopg
from airflow.triggers.base import BaseTrigger, TriggerEvent

from daybook.airflow.connections import open_daybook
from daybook.api import described
from daybook.common.errors import DaybookError


class DueTrigger(BaseTrigger):
    """Takes in new events, and fires when a delivery is nearly due or at `until`. It sends nothing."""

    def __init__(self, config: str | None, name: str | None, until: datetime) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.config, self.name, self.until = config, name, until

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"config": self.config, "name": self.name, "until": self.until}
        return f"{__name__}.{type(self).__name__}", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        # The loop's own pool is small, and every trigger shares it.
        thread, stop = ThreadPoolExecutor(1, "daybook"), threading.Event()
        try:
            problem = await asyncio.wrap_future(thread.submit(self._wait, stop))
        finally:
            stop.set()
            thread.shutdown(wait=False)
        yield TriggerEvent({"problem": problem})  # type: ignore[no-untyped-call]

    def _wait(self, stop: threading.Event) -> str | None:
        """A fault wakes the task, which can report it and may not share it."""
        try:
            open_daybook(path=self.config, name=self.name).reminders.wait_for_work(stop, self.until)
        except psycopg.Error as error:
            return described(error)
        except DaybookError as error:
            return str(error)
        return None
