"""Plane geometry for the path diagram. A point is a complex number, in printer's points."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

NAME_SIZE = 9.0  # font sizes
ESTIMATE_SIZE = 8.0


@dataclass(frozen=True)
class Shape:
    """A box or an ellipse; `half` is half its width + i × half its height."""

    center: complex
    half: complex
    oval: bool = False

    def radius(self, offset: np.ndarray | complex) -> np.ndarray:
        """The length of an offset from the centre, in a norm that is 1 on the outline."""
        x, y = np.abs(np.real(offset)) / self.half.real, np.abs(np.imag(offset)) / self.half.imag
        return np.asarray(np.hypot(x, y) if self.oval else np.maximum(x, y))

    def rim(self, direction: complex) -> complex:
        """Where a ray from the centre meets the outline."""
        return self.center + direction / float(self.radius(direction))

    def holds(self, points: np.ndarray) -> np.ndarray:
        return self.radius(points - self.center) < 1 - 1e-9


def reach(half: Any, direction: Any) -> Any:
    """How far boxes extend from their centres in directions of length 1."""
    return np.abs(half.real * direction.real) + np.abs(half.imag * direction.imag)


def boxes(shapes: Iterable[Shape], margin: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Centres and half sizes of the shapes' bounding boxes, grown by a margin."""
    pairs = np.array([(shape.center, shape.half) for shape in shapes], complex).reshape(-1, 2)
    return pairs[:, 0], pairs[:, 1] + margin * (1 + 1j)


def segments(lines: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Starts and ends of all the pieces of some polylines."""
    lines = [np.zeros(1, complex), *lines]
    return np.concatenate([x[:-1] for x in lines]), np.concatenate([x[1:] for x in lines])


def overlaps(
    centers: np.ndarray, halves: np.ndarray | complex, others: np.ndarray, other_halves: np.ndarray
) -> np.ndarray:
    """Whether each box (row) overlaps each other box (column)."""
    apart, room = centers[:, None] - others, np.reshape(halves, (-1, 1)) + other_halves
    return (np.abs(apart.real) < room.real) & (np.abs(apart.imag) < room.imag)


def pierces(
    starts: np.ndarray, ends: np.ndarray, centers: np.ndarray, halves: np.ndarray | complex
) -> np.ndarray:
    """Whether each segment (row) meets each box (column): no axis separates the two."""
    arm = (ends - starts)[:, None] / 2
    apart = starts[:, None] + arm - centers
    x, y, width, height = np.abs(arm.real), np.abs(arm.imag), np.real(halves), np.imag(halves)
    return (
        (np.abs(apart.real) < width + x)
        & (np.abs(apart.imag) < height + y)
        & (np.abs((apart * arm.conj()).imag) <= width * y + height * x)
    )


def crossings(
    starts: np.ndarray, ends: np.ndarray, other_starts: np.ndarray, other_ends: np.ndarray
) -> int:
    """How many pairs of segments cross. Those that only touch do not."""
    a, b = starts[:, None], ends[:, None]
    own, other = (b - a).conj(), (other_ends - other_starts).conj()
    parts_others = (own * (other_starts - a)).imag * (own * (other_ends - a)).imag < -1e-6
    is_parted = (other * (a - other_starts)).imag * (other * (b - other_starts)).imag < -1e-6
    return int(np.count_nonzero(parts_others & is_parted))


def bezier(controls: list[complex], count: int = 41) -> np.ndarray:
    """Points on a Bézier curve of any degree, by de Casteljau's rule."""
    t = np.linspace(0, 1, count)
    points = np.array(controls, complex)[:, None]
    while len(points) > 1:
        points = (1 - t) * points[:-1] + t * points[1:]
    return points[0]


def length(line: np.ndarray) -> float:
    return float(np.abs(np.diff(line)).sum())


def along(line: np.ndarray, distances: np.ndarray | float) -> np.ndarray:
    """The points at some distances from the start of a polyline."""
    return np.interp(distances, np.r_[0, np.abs(np.diff(line)).cumsum()], line)


def between(line: np.ndarray, source: Shape, target: Shape) -> np.ndarray | None:
    """The part of a line from one outline to the other, or None if it re-enters either."""
    for shape in (source, target):
        inside = shape.holds(line)
        first = int(inside.argmin())
        if inside[first:].any():
            return None
        if first:
            steps = np.linspace(line[first - 1], line[first], 200)
            line = np.r_[steps[shape.holds(steps).argmin()], line[first:]]
        line = line[::-1]
    return line


def text_half(text: str, size: float) -> complex:
    """Half the width + i × half the height of plain text, in matplotlib's current font."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font, lines = FontProperties(size=size), text.split("\n")
    width = max(text_to_path.get_text_width_height_descent(x, font, False)[0] for x in lines)
    return complex(width, 1.2 * size * len(lines)) / 2
