"""`route:NAME` as a target: the order in which routes can be built, and the merging of their targets."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from gateway.config.problems import MAX_PROBLEMS
from gateway.routes import Rank, Route, Target

PREFIX = "route:"
MAX_INCLUDED = 50_000  # targets that all of a file's routes take from other routes


class BuildOrder(NamedTuple):
    names: list[str]  # each route after those that it includes
    cycles: list[list[str]]  # each starts and ends with the same route


class Listed(NamedTuple):
    target: Target
    is_included: bool


class NamesInAnyCase:
    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._by_lower_case = {name.lower(): name for name in reversed(list(names))}

    def find(self, given: str) -> str | None:
        """In any letter case. Of two names that differ only in case, the exact one, or else the first."""
        return given if given in self._names else self._by_lower_case.get(given.lower())


def build_order(includes: Mapping[str, set[str]]) -> BuildOrder:
    """A cycle is cut where it is found, so that the rest of the file can still be checked."""
    graph = {name: sorted(included) for name, included in includes.items()}
    cycles: list[list[str]] = []
    while len(cycles) < MAX_PROBLEMS:
        try:
            return BuildOrder(list(TopologicalSorter(graph).static_order()), cycles)
        except CycleError as error:
            cycle = error.args[1][::-1]
            cycles.append(cycle)
            graph[cycle[0]].remove(cycle[1])
    return BuildOrder(list(graph), cycles)


def included_targets(included: Route, *, into: str, after: Rank) -> list[Target]:
    """Peers stay peers, and the others keep their order."""
    ranks = dict.fromkeys(target.rank for target in included.usual_targets)
    moved = {rank: Rank(after.priority, after.place + step) for step, rank in enumerate(ranks, 1)}
    return [replace(target, route=into, rank=moved[target.rank]) for target in included.usual_targets]


def without_repeats(listed: list[Listed]) -> list[Target]:
    """By rank, each where it first comes. A route may still list one of its own targets twice."""
    first: dict[Hashable, Listed] = {}
    targets = []
    for one in sorted(listed, key=lambda one: one.target.rank):
        earlier = first.setdefault(_identity(one.target), one)
        if earlier is one or not (one.is_included or earlier.is_included):
            targets.append(one.target)
    return targets


def _identity(target: Target) -> Hashable:
    destination = target.destination
    request = (repr(destination.override), destination.drop)
    return (target.circuit, target.model_pattern, target.enabled, target.is_canary, request)
