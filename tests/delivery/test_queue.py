"""The database itself refuses a claim, whatever the worker believes."""

import asyncio

import pytest

from daybook.common.errors import LeaseLost
from daybook.delivery.queue import Queue
from daybook.ledger.database_identity import confirm
from daybook.ledger.lease import Lease


@pytest.fixture
def claim(harness, database):
    async def exchange(lease):
        queue = Queue(database, lease, ["webhook"])
        try:
            claimed, _ = await queue.exchange([], {}, 10)
            return [delivery.subject for delivery in claimed]
        finally:
            await queue.close()

    harness.subscribe()
    harness.publish()
    harness.scan()
    with Lease(database, "deliver:tester/1") as lease:
        yield lambda: asyncio.run(exchange(lease))


def test_nothing_is_claimed_under_a_lease_that_ran_out(harness, claim):
    assert claim() == ["order:1"]
    harness.conn.execute("update daybook.leases set expires_at = now() where owner is not null")
    with pytest.raises(LeaseLost):
        claim()


def test_nothing_is_claimed_in_a_restored_copy_until_it_is_confirmed(harness, claim):
    harness.conn.execute("update daybook.homes set identity = 'production'")
    assert claim() == []
    confirm(harness.conn, "grace")
    assert claim() == ["order:1"]


def test_a_new_endpoint_does_not_stand_behind_the_wakeups_of_one_that_is_served(harness, database):
    async def exchanges(queue):
        (first,), _ = await queue.exchange([], {}, 1)
        for _ in range(10):
            harness.value(
                "select daybook.wake(array[%s::bigint], '{webhook}', array[now()])", first.endpoint_id
            )
        harness.publish("urgent", topic="alarms")
        harness.scan()
        claimed, _ = await queue.exchange([], {first.endpoint_id: {}}, 1)
        await queue.close()
        return [delivery.subject for delivery in claimed]

    harness.subscribe()
    harness.subscribe("bob", topic="alarms")
    harness.publish()
    harness.scan()
    with Lease(database, "deliver:tester/1") as lease:
        assert asyncio.run(exchanges(Queue(database, lease, ["webhook"]))) == ["urgent"]
