"""The parts that a layout moves: each variable of the structural model with its indicators."""

from dataclasses import dataclass

import numpy as np

from semlite.report.diagram.graph import Graph


@dataclass(frozen=True)
class Block:
    """A variable, or factors that share their indicators, with the fan of those indicators."""

    heads: tuple[str, ...]
    fan: tuple[str, ...]
    rank: int  # its step in the causal order
    backed: bool  # arrows reach the fan from behind, so its residuals need room in between


def blocks_of(graph: Graph) -> tuple[list[Block], dict[str, list[str]]]:
    """The blocks, and the variables that stand behind the fans, each with its indicators."""
    measures = graph.measures()
    indicators = {name for names in measures.values() for name in names}
    behind = _behind(graph, measures, indicators)
    core = [name for name in graph.nodes if name not in indicators and name not in behind]
    rank = _ranks(graph, core, measures)

    families: list[list[str]] = []
    for name in core:
        for family in families:
            if rank[family[0]] == rank[name] and _share(measures, name, family[0]):
                family.append(name)
                break
        else:
            families.append([name])

    # An indicator joins its first factor, unless the user named it earlier in another's list.
    home: dict[str, str] = {}
    minor = {(edge.source, edge.target) for edge in graph.edges if edge.minor}
    for factor in sorted((name for name in measures if name in rank), key=rank.__getitem__):
        for place, name in enumerate(measures[factor]):
            if (factor, name) in minor and name in home:
                continue
            if (
                name not in home
                or (home[name], name) in minor
                or place < measures[home[name]].index(name)
            ):
                home[name] = factor
    for names in behind.values():  # an item of a general factor alone joins its neighbour
        for place, name in enumerate(names):
            nearest = [x for x in (*names[place::-1], *names[place:]) if x in home]
            home.setdefault(name, home[nearest[0]] if nearest else "")

    blocks = []
    for family in families:
        widest = sorted(family, key=lambda name: -len(measures.get(name, ())))
        order = dict.fromkeys([*(x for name in widest for x in measures.get(name, ())), *home])
        fan = tuple(name for name in order if home[name] in family)
        backed = any(x in fan and graph.nodes[x].variance for row in behind.values() for x in row)
        blocks.append(Block(tuple(family), fan, rank[family[0]], backed))
    return blocks, behind


def _share(measures: dict[str, list[str]], a: str, b: str) -> bool:
    """Whether two factors have most of their indicators in common, as growth factors do."""
    first, second = set(measures.get(a, ())), set(measures.get(b, ()))
    return 2 * len(first & second) > max(len(first), len(second))


def _behind(
    graph: Graph, measures: dict[str, list[str]], indicators: set[str]
) -> dict[str, list[str]]:
    """Variables that act on other factors' indicators and have no tie to those factors.

    A general factor, a random intercept and a time-varying covariate are of this kind.
    """
    narrowest = {
        name: min(len(names) for names in measures.values() if name in names) for name in indicators
    }
    found: dict[str, list[str]] = {}
    for edge in graph.arrows:
        if edge.target in indicators and edge.source not in indicators:
            found.setdefault(edge.source, []).append(edge.target)
    for factor, names in measures.items():
        if 2 * sum(narrowest[name] < len(names) for name in names) <= len(names):
            found.pop(factor, None)

    ties = [(e.source, e.target) for e in graph.edges]
    ties += [(e.target, e.source) for e in graph.edges if e.target in measures]
    ties += [(e.target, e.source) for e in graph.edges if e.kind == "covariance"]
    while True:
        kept = set(measures) - set(found)
        housed = {name for factor in kept for name in measures[factor]}
        tied = {a for a, b in ties if a in found and b in kept}
        tied |= {name for name in found if not housed.intersection(found[name])}
        if not tied:
            return found
        found = {name: names for name, names in found.items() if name not in tied}


def _ranks(graph: Graph, core: list[str], measures: dict[str, list[str]]) -> dict[str, int]:
    """The longest chain of causes before each variable. A feedback loop shares one rank."""
    index = {name: i for i, name in enumerate(core)}
    for factor, names in measures.items():  # a path from or to an indicator counts for its factor
        if factor in core:
            index = dict.fromkeys(names, index[factor]) | index
    causes = np.zeros((len(core), len(core)), bool)
    for edge in graph.arrows:
        inner = edge.kind == "path" or (edge.source in core and edge.target in core)
        if inner and edge.source in index and edge.target in index:
            causes[index[edge.source], index[edge.target]] = True
    reaches = causes.copy()
    for k in range(len(core)):
        reaches |= np.outer(reaches[:, k], reaches[k])
    before = reaches & ~reaches.T
    rank = np.zeros(len(core), int)
    for i in np.argsort(before.sum(axis=0), kind="stable").tolist():
        rank[i] = rank[before[:, i]].max(initial=-1) + 1

    covarying = {x for e in graph.edges if e.kind == "covariance" for x in (e.source, e.target)}
    for i, name in enumerate(core):
        if rank[i] == 0 and before[i].any() and name not in covarying:
            rank[i] = rank[before[i]].min() - 1  # a cause stands just before its first effect
        elif rank[i] == 0 and not before[i].any() and name in measures:
            rank[i] = rank.max()
    return {name: int(rank[i]) for i, name in enumerate(core)}
