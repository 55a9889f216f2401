"""What a path diagram shows: the variables and arrows that a table of estimates holds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from semlite.report.apa import in_units, number, significance

Kind = Literal["loading", "weight", "path", "covariance"]


@dataclass(frozen=True)
class Node:
    name: str
    text: str
    latent: bool
    variance: str = ""  # as printed; empty where none is shown


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    kind: Kind
    text: str
    minor: bool = False  # a cross-loading, where the estimates tell which loading is the main one


@dataclass(frozen=True)
class Graph:
    nodes: dict[str, Node]
    edges: tuple[Edge, ...]
    pruned: bool = False  # whether the cutoff hid a loading

    @property
    def arrows(self) -> list[Edge]:
        """The one-headed edges."""
        return [edge for edge in self.edges if edge.kind != "covariance"]

    def measures(self) -> dict[str, list[str]]:
        """The observed indicators of each factor or composite."""
        found: dict[str, list[str]] = {}
        for edge in self.edges:
            if edge.kind == "loading" and not self.nodes[edge.target].latent:
                found.setdefault(edge.source, []).append(edge.target)
            elif edge.kind == "weight" and not self.nodes[edge.source].latent:
                found.setdefault(edge.target, []).append(edge.source)
        return found


@dataclass(frozen=True)
class Content:
    """The user's choice of what to show."""

    standardized: bool
    structural: bool
    estimates: bool
    variances: bool
    stars: bool
    cutoff: float
    digits: int
    labels: Mapping[str, str]

    def text(self, row: Any) -> str:
        if not self.estimates:
            return ""
        value = row.std_all if self.standardized else row.est
        if not math.isfinite(value):
            return ""
        if _fixed(row) and not self.standardized and value == round(value, self.digits):
            return f"{value:.10g}".replace("-", "−")  # a marker reads 1, not 1.00
        shown = (
            number(value, self.digits, bounded=row.op != "~1")
            if self.standardized
            else in_units(value, row.se, self.digits)
        )
        is_variance = row.op == "~~" and row.lhs == row.rhs
        return shown + (significance(row.pvalue) if self.stars and not is_variance else "")


def graph_of(table: pd.DataFrame, content: Content) -> Graph:
    """The graph of one group's (or level's) rows."""
    rows = [row for row in table.itertuples() if row.op in ("=~", "<~", "~", "~~", "~1")]
    latent = {row.lhs for row in rows if row.op in ("=~", "<~")}
    names = list(dict.fromkeys(name for row in rows for name in (row.lhs, row.rhs) if name))
    if content.structural:
        names = _structural(names, rows, latent)
    directed = [row for row in rows if row.op in ("=~", "<~", "~")]
    estimated = {row.lhs for row in directed if row.op == "=~" and not _fixed(row)}
    # A zero is no arrow, but among a growth factor's fixed loadings it marks the origin of time.
    directed = [
        row for row in directed if not _absent(row) or (row.op == "=~" and row.lhs not in estimated)
    ]
    minor = _cross_loadings(directed) if content.cutoff else set()
    edges = [
        _arrow(row, content.text(row), row in minor)
        for row in directed
        if row.lhs != row.rhs and not (row in minor and abs(row.std_all) < content.cutoff)
    ]
    dependent = {edge.target for edge in edges if edge.kind != "weight"}
    given = set(names) - latent - dependent  # their fixed moments are the sample's, not the model's

    variances, means = {}, {}
    for row in rows:
        if _absent(row) or (_fixed(row) and {row.lhs, row.rhs} <= given):
            continue
        if row.op == "~~" and row.lhs != row.rhs:
            edges.append(Edge(row.lhs, row.rhs, "covariance", content.text(row)))
        elif row.op == "~~" and content.variances:
            if row.lhs in dependent or not content.standardized:  # else it is always 1
                variances[row.lhs] = content.text(row)
        elif row.op == "~1" and row.lhs in latent and content.text(row):
            means[row.lhs] = f"\n{'α' if row.lhs in dependent else 'M'} = {content.text(row)}"

    nodes = {
        name: Node(
            name,
            str(content.labels.get(name, name)) + means.get(name, ""),
            name in latent,
            variances.get(name, ""),
        )
        for name in names
    }
    pruned = any(row.rhs in nodes and abs(row.std_all) < content.cutoff for row in minor)
    return Graph(nodes, tuple(e for e in edges if e.source in nodes and e.target in nodes), pruned)


def union(graphs: list[Graph]) -> Graph:
    """Every node and edge of any of the graphs, so that groups can share one layout."""
    nodes = {name: node for graph in graphs for name, node in graph.nodes.items()}
    edges = {(e.source, e.target, e.kind): e for graph in graphs for e in graph.edges}
    return Graph(nodes, tuple(edges.values()))


def _structural(names: list[str], rows: list[Any], latent: set[str]) -> list[str]:
    """All but the observed variables that serve only as indicators."""
    indicators = {row.rhs for row in rows if row.op in ("=~", "<~")} - latent
    regressed = {name for row in rows if row.op == "~" for name in (row.lhs, row.rhs)}
    return [name for name in names if name not in indicators or name in regressed]


def _cross_loadings(rows: list[Any]) -> set[Any]:
    """The loadings that are not their indicator's largest."""
    loadings = sorted((row for row in rows if row.op == "=~"), key=lambda row: abs(row.std_all))
    return set(loadings) - set({row.rhs: row for row in loadings}.values())


def _arrow(row: Any, text: str, minor: bool) -> Edge:
    if row.op == "=~":
        return Edge(row.lhs, row.rhs, "loading", text, minor)
    return Edge(row.rhs, row.lhs, "weight" if row.op == "<~" else "path", text)


def _fixed(row: Any) -> bool:
    return bool(row.se == 0)


def _absent(row: Any) -> bool:
    return bool(row.est == 0 and not row.se > 0)
