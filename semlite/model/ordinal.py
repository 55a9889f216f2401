"""Thresholds and scales of ordinal variables."""

from semlite.model.defaults import Defaults
from semlite.model.table import Block


def with_ordinal(block: Block, defaults: Defaults) -> Block:
    return block
