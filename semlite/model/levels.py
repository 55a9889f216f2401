"""What the levels of one group imply for each other's rows."""

from semlite.model.defaults import Defaults
from semlite.model.table import Block


def with_levels(levels: list[Block], defaults: Defaults) -> list[Block]:
    return levels
