"""The cap on the plans that the launchers hold."""

import weakref
from typing import Protocol

from lamina import _core


class _Holder(Protocol):
    def forget_recipes(self) -> None: ...


class HeldPlans:
    """The launchers hold their plans, so those get as much room as the library's cache has. When
    it is full all launchers start afresh, mostly from that cache."""

    def __init__(self) -> None:
        self.launchers: weakref.WeakSet[_Holder] = weakref.WeakSet()
        self._share = 0.0

    def make_room(self, plan: _core.Plan) -> None:
        if self._share + plan.cache_share > 1:
            self.release()
        self._share += plan.cache_share

    def release(self) -> None:
        self._share = 0.0
        for launcher in list(self.launchers):
            launcher.forget_recipes()


held_plans = HeldPlans()
