"""Other libraries' tables as pandas frames."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from semlite.errors import DataError


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas frame as it is; a Polars or Arrow table or a dict of columns, converted."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        try:
            return pd.DataFrame(dict(data))
        except (TypeError, ValueError) as error:
            raise DataError(f"A dict of data needs columns of one length: {error}") from None
    if isinstance(data, str | PathLike):
        raise DataError("data must be a table, not a file's name. Pass pandas.read_csv(path).")
    if isinstance(data, np.ndarray):
        raise DataError("data needs named columns. Pass pandas.DataFrame(array, columns=[...]).")

    import narwhals as nw

    try:
        table = nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"Columns of the data share a name. Rename them. {error}") from None
    if isinstance(table, nw.LazyFrame):
        raise DataError("data is a lazy frame. Compute it first, as with data.collect().")
    if not isinstance(table, nw.DataFrame):
        raise DataError(
            "data must be a pandas or Polars DataFrame, an Arrow table or a dict of columns, "
            f"not {type(data).__name__}."
        )
    if not table.implementation.is_polars():
        return table.to_pandas()
    # Polars' own conversion needs pyarrow, which its users may not have.
    columns = {}
    for column in table.iter_columns():
        dtype = column.dtype
        if isinstance(dtype, nw.Enum):
            columns[column.name] = pd.Categorical(column.to_list(), dtype.categories, ordered=True)
        elif dtype == nw.Categorical:
            columns[column.name] = pd.Categorical(column.to_list())
        elif dtype.is_float() or (dtype.is_integer() and not column.null_count()):
            columns[column.name] = column.to_numpy()
        else:
            columns[column.name] = pd.Series(column.to_list(), dtype=object)
    return pd.DataFrame(columns, copy=False)
