"""The cap on the plans that the launchers hold."""

import math
import weakref

from lamina import _core


class HeldPlans:
    """The launchers hold their plans, so those are weighed as the library's cache weighs its own.
    When they reach its capacity all launchers start afresh, mostly from that cache.

    The C interface does not tell the capacity or the weights, so these repeat src/api/planner.cpp.
    """

    CAPACITY = 2048
    _BYTES_PER_ENTRY = 128 << 10

    def __init__(self) -> None:
        self.launchers: weakref.WeakSet[_core.Launcher] = weakref.WeakSet()
        self._weight = 0

    def cache_weight(self, table_bytes: int) -> int:
        return min(math.ceil(table_bytes / self._BYTES_PER_ENTRY) or 1, self.CAPACITY // 8)

    def make_room(self, table_bytes: int) -> None:
        weight = self.cache_weight(table_bytes)
        if self._weight + weight > self.CAPACITY:
            self.release()
        self._weight += weight

    def release(self) -> None:
        self._weight = 0
        for launcher in list(self.launchers):
            launcher.forget_recipes()


held_plans = HeldPlans()
