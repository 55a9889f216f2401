"""The rows that a composite implies."""

from semlite.model.defaults import Defaults
from semlite.model.table import Block


def with_composites(block: Block, defaults: Defaults) -> Block:
    return block
