"""The cap on the plans that the launchers hold."""

import weakref

from lamina import _core


class HeldPlans:
    """The launchers hold their plans, so those get as much room as the library's cache has. When
    it is full all launchers start afresh, mostly from that cache."""

    def __init__(self) -> None:
        self.launchers: weakref.WeakSet[_core.Launcher | _core.Repeater] = weakref.WeakSet()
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
