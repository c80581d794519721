"""The fewest misses that any cache can have on a trace that it knows in advance."""

import heapq
from collections.abc import Hashable, Sequence


def misses(trace: Sequence[Hashable], capacity: int) -> list[bool]:
    """Belady's rule: drop the page that is next used last, even the one that has just come."""
    next_use = [0] * len(trace)
    upcoming: dict[Hashable, int] = {}
    for time in reversed(range(len(trace))):
        next_use[time] = upcoming.get(trace[time], len(trace) + time)
        upcoming[trace[time]] = time

    # A page is known by the time of its next use. Those past sink to the heap's bottom, and stay.
    held: set[int] = set()
    furthest: list[int] = []
    missed = []
    for time, use in enumerate(next_use):
        missed.append(time not in held)
        held.discard(time)
        held.add(use)
        heapq.heappush(furthest, -use)
        if len(held) > capacity:
            held.remove(-heapq.heappop(furthest))
    return missed
