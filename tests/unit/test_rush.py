import asyncio

from joinkeeper.runtime.rush import Rush
from joinkeeper.runtime.turns import Turns


async def test_only_work_that_had_to_queue_is_a_rush():
    queued = []
    turns = Turns(2, longest=3600, on_queued=lambda: queued.append(True))

    async def work():
        async with turns.take():
            await asyncio.sleep(0)

    await asyncio.gather(work(), work())
    assert not queued
    await asyncio.gather(*(work() for _ in range(5)))
    assert len(queued) == 3


async def test_bookkeeping_waits_only_in_a_rush():
    rush = Rush(calm=3600, longest=3600)
    await asyncio.wait_for(rush.over(), 30)
    rush.prolong()
    waiting = asyncio.create_task(rush.over())
    done, _ = await asyncio.wait([waiting], timeout=0.05)
    waiting.cancel()
    assert not done


async def test_every_waiter_goes_on_when_it_is_calm_or_has_waited_too_long():
    for rush in (Rush(calm=0.01, longest=3600), Rush(calm=3600, longest=0.01)):
        rush.prolong()
        _, pending = await asyncio.wait([asyncio.create_task(rush.over()) for _ in range(3)], timeout=30)
        assert not pending
