"""Ordering a graph so that what is needed comes first. Its nodes are numbers, and the lowest wins a tie."""

import heapq
from collections import defaultdict

Needs = dict[int, set[int]]


def needed_first(needs: Needs) -> list[int]:
    """The nodes of a cycle stay together, after all else that they need."""
    leader_of = _leaders(needs)
    between: Needs = {leader: set() for leader in leader_of.values()}
    within: dict[int, Needs] = defaultdict(dict)
    for node, needed in needs.items():
        leader = leader_of[node]
        between[leader] |= {leader_of[other] for other in needed} - {leader}
        within[leader][node] = {other for other in needed if leader_of[other] == leader}
    return [node for leader in _lowest_ready_first(between) for node in _lowest_ready_first(within[leader])]


def _lowest_ready_first(needs: Needs) -> list[int]:
    """Kahn's algorithm. Where no node is ready, the lowest that is left goes next."""
    needed_by = _reversed(needs)
    waiting = {node: len(needed) for node, needed in needs.items()}
    ready = sorted(node for node, count in waiting.items() if count == 0)
    highest_first = sorted(needs, reverse=True)
    order = []
    while waiting:
        node = heapq.heappop(ready) if ready else highest_first.pop()
        if node not in waiting:
            continue
        del waiting[node]
        order.append(node)
        for other in needed_by[node]:
            if other in waiting:
                waiting[other] -= 1
                if waiting[other] == 0:
                    heapq.heappush(ready, other)
    return order


def _leaders(needs: Needs) -> dict[int, int]:
    """For each node, the lowest of its strongly connected component, by Kosaraju's algorithm."""
    seen: set[int] = set()
    finished = [node for start in needs for node in _finishing_order(start, needs, seen)]
    needed_by = _reversed(needs)
    seen = set()
    leader_of: dict[int, int] = {}
    for start in reversed(finished):
        component = _finishing_order(start, needed_by, seen)
        if component:
            leader_of.update(dict.fromkeys(component, min(component)))
    return leader_of


def _finishing_order(start: int, edges: Needs, seen: set[int]) -> list[int]:
    """A depth-first search of the nodes that are not yet seen."""
    if start in seen:
        return []
    seen.add(start)
    order = []
    stack = [(start, iter(edges[start]))]
    while stack:
        node, others = stack[-1]
        other = next(others, None)
        if other is None:
            stack.pop()
            order.append(node)
        elif other not in seen:
            seen.add(other)
            stack.append((other, iter(edges[other])))
    return order


def _reversed(needs: Needs) -> Needs:
    needed_by: Needs = {node: set() for node in needs}
    for node, needed in needs.items():
        for other in needed:
            needed_by[other].add(node)
    return needed_by
