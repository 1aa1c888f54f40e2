"""Small numbers that stand for a switch's entries, members and nodes."""

import heapq
from collections import Counter
from typing import Generic, TypeVar

T = TypeVar("T")


class HandlePool(Generic[T]):
    """A set of items, each with a handle. As in BMv2, a new item gets the lowest free handle."""

    def __init__(self) -> None:
        self.items: dict[int, T] = {}
        self.reuses: Counter[int] = Counter()  # how often each handle has been freed
        self._freed: list[int] = []

    def upcoming(self) -> int:
        """The handle that `add` will give."""
        return self._freed[0] if self._freed else len(self.items)

    def add(self, item: T) -> int:
        """Keeps an item, and returns its handle."""
        handle = heapq.heappop(self._freed) if self._freed else len(self.items)
        self.items[handle] = item
        return handle

    def remove(self, handle: int) -> None:
        """Frees a handle."""
        del self.items[handle]
        self.reuses[handle] += 1
        heapq.heappush(self._freed, handle)
