"""The rows that identify an efa() block before rotation."""

from semlite.model.defaults import Defaults
from semlite.model.table import Block


def with_exploratory(block: Block, defaults: Defaults) -> Block:
    return block
