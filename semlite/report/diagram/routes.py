"""The line that each edge of a path diagram takes around the nodes."""

import heapq
from collections.abc import Iterator

import numpy as np

from semlite.report.diagram.geometry import (
    Shape,
    along,
    between,
    bezier,
    boxes,
    crossings,
    length,
    pierces,
    segments,
)

LABEL = 13 + 6j  # half the size of a usual estimate
CLEARANCE = 2.5  # between a line and a node that it passes


def arrow(
    source: Shape, target: Shape, axis: complex, flow: complex, obstacles: list[Shape]
) -> np.ndarray | None:
    """A straight line, if one is free. A fan's arrows end on the side that `axis` runs through."""
    aims = [target.center]
    offset = (source.center - target.center) * axis.conjugate()
    if axis and abs(offset.real) > abs(target.rim(axis) - target.center) + 20:
        # The point slides towards the source, so that two arrowheads do not merge.
        slide = 0.6 * offset.imag / abs(offset) * (target.rim(1j * axis) - target.center)
        aims.insert(0, target.rim(axis * np.sign(offset.real)) + slide)
    for aim in aims:
        end = target.rim(source.center - aim) if aim == target.center else aim
        line = np.array([source.rim(aim - source.center), end])
        if _is_free(line, obstacles):
            return line
    # A steep line clears the neighbours in a column if it runs between the sides that face.
    for side in (flow, -flow):
        line = np.array([source.rim(side), target.rim(-side)])
        if ((line[1] - line[0]) / side).real > 20 and _is_free(line, obstacles):
            return line
    return None


def curve(
    source: Shape,
    target: Shape,
    obstacles: list[Shape],
    drawn: list[np.ndarray],
    middle: complex,
    bow: float,
) -> np.ndarray | None:
    """The free arc that is shortest and crosses least, else a way around the obstacles.

    Between equals, it bends away from `middle`. Its depth grows by `bow` with its span.
    """
    straight = segments(line for line in drawn if len(line) == 2)
    curved = segments(line[::2] for line in drawn if len(line) > 2)
    tips = np.array([line[i] for line in drawn for i in (0, -1)], complex)
    peaks = np.array([along(line, length(line) / 2) for line in drawn], complex)

    def cost(line: np.ndarray) -> float:
        peak = along(line, length(line) / 2)
        coarse = np.r_[line[:-1:3], line[-1]]
        crowded = (np.abs(line[[0, -1], None] - tips) < 4).sum()
        # The middle of each line should stay free for its label.
        in_the_way = pierces(coarse[:-1], coarse[1:], peaks, LABEL).any(axis=0).sum()
        in_the_way += pierces(*curved, np.array([peak]), LABEL).any()
        retraced = (np.abs(peak - peaks) < 5).sum()
        faults = crossings(coarse[:-1], coarse[1:], *straight) + 0.3 * crowded + 3 * retraced
        faults += 0.3 * crossings(coarse[:-1], coarse[1:], *curved) + 0.6 * in_the_way
        return faults + length(line) / 150 - abs(peak - middle) / 1000

    best, least = None, np.inf
    for side in (1j, -1j):
        for oddness, line in _arcs(source, target, side, bow, obstacles):
            if oddness + length(line) / 150 - abs(line - middle).max() / 1000 > least:
                continue
            if _is_free(line, obstacles) and (total := oddness + cost(line)) < least:
                best, least = line, total
    return _detour(source, target, obstacles) if best is None else best


def _arcs(
    source: Shape, target: Shape, side: complex, bow: float, obstacles: list[Shape]
) -> Iterator[tuple[float, np.ndarray]]:
    """Arcs to one side, and how odd each looks. A longer one leaves more steeply, so arcs nest."""
    a, b = source.center, target.center
    span = abs(b - a)
    ahead = (b - a) / span
    rim = max(abs(shape.rim(ahead * side) - shape.center) for shape in (source, target))
    lead = max(min(0.2 * span, 42 - 0.16 * span), -20) * ahead
    for depth, oddness in ((1, 0), (1.35, 0.5), (0.7, 0.6), (0.4, 0.9), (1.7, 1), (2.3, 2)):
        out = ahead * side * depth * (max(rim, 16) + 8 + bow * span)
        line = between(bezier([a, a + lead + out, b - lead + out, b]), source, target)
        if line is not None and length(line) > 14:
            yield oddness, line
    if obstacles:  # around the whole drawing
        centers, halves = boxes(obstacles)
        beyond = ((centers - a) / (ahead * side)).real + np.abs(halves)
        out = ahead * side * (max(beyond.max(), rim) + 30)
        line = _smoothed(np.array([a, a + out, b + out, b]), source, target, obstacles)
        if line is not None:
            yield 3, line


def _is_free(line: np.ndarray, obstacles: list[Shape]) -> bool:
    return not pierces(line[:-1], line[1:], *boxes(obstacles, CLEARANCE)).any()


def _detour(source: Shape, target: Shape, obstacles: list[Shape]) -> np.ndarray | None:
    """The shortest way by the obstacles' corners (A* on the visibility graph), smoothed."""
    centers, halves = boxes(obstacles, 9)
    corners = [centers + halves, centers - halves, centers + halves.conj(), centers - halves.conj()]
    stops = np.concatenate(corners)
    stops = np.r_[source.center, target.center, stops[~source.holds(stops) & ~target.holds(stops)]]
    walls = boxes(obstacles, CLEARANCE + 0.5)
    best = np.full(len(stops), np.inf)
    best[0] = 0
    queue = [(0.0, [0])]
    while queue:
        _, way = heapq.heappop(queue)
        here = way[-1]
        if here == 1:
            return _smoothed(stops[way], source, target, obstacles)
        distance = best[here] + np.abs(stops - stops[here]) + 10  # a turn costs something too
        nearer = np.flatnonzero(distance < best)
        blocked = pierces(np.full(len(nearer), stops[here]), stops[nearer], *walls).any(axis=1)
        for stop in nearer[~blocked]:
            best[stop] = distance[stop]
            heapq.heappush(queue, (best[stop] + abs(stops[stop] - stops[1]), [*way, stop]))
    return None


def _smoothed(
    way: np.ndarray, source: Shape, target: Shape, obstacles: list[Shape]
) -> np.ndarray | None:
    """A polyline with its corners rounded as widely as the obstacles allow."""
    for radius in (60, 30, 12, 4, 0.1):
        pieces = [way[:1]]
        for before, corner, after in zip(way, way[1:], way[2:]):
            a, b = (min(radius / abs(x - corner), 0.49) * (x - corner) for x in (before, after))
            pieces.append(bezier([corner + a, corner, corner + b], 9))
        line = between(np.concatenate([*pieces, way[-1:]]), source, target)
        if line is not None and _is_free(line, obstacles):
            return line
    return None
