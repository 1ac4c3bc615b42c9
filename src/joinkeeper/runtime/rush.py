"""Knows whether work is queueing, so that bookkeeping can go after it."""

import asyncio
import contextlib
import math
import time


class Rush:
    def __init__(self, calm: float = 0.5, longest: float = 60.0) -> None:
        """It is over when nothing has had to queue for `calm` seconds. Nobody waits past `longest` for that."""
        self._calm, self._longest = calm, longest
        self._ends_at = -math.inf
        self._lookout = asyncio.Lock()  # one waiter keeps a timer for all

    @property
    def is_on(self) -> bool:
        return time.monotonic() < self._ends_at

    def prolong(self) -> None:
        self._ends_at = time.monotonic() + self._calm

    async def over(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._longest), self._lookout:
                while (left := self._ends_at - time.monotonic()) > 0:
                    await asyncio.sleep(left)
