"""Formats that a library reads whole, into columns whose types are known: Parquet and libsvm."""

import io
import re
from itertools import islice

import pandas as pd

from deap_metric.errors import InputError
from deap_metric.io.columns import as_columns, declared_categories
from deap_metric.io.readers.cells import clean
from deap_metric.io.readers.sources import Declarations, Source, check_size, from_rows, no_rows

_PAIR = r"\s++(?:qid|\d++):[-+\w.]++"
# A label that is no number needs two pairs after it, or any line that ends in a time would match.
_LIBSVM_LINE = re.compile(rf"(?:[-+\d.e]+|\S++(?={_PAIR}{_PAIR}))({_PAIR})*+\s*+(#.*)?\s*")


def from_frame(name: str, frame: pd.DataFrame) -> Source:
    """Return a source whose rows need no parsing. Its text is a sample of one row."""
    if frame.empty:
        raise no_rows(name)
    frame = as_columns(frame, name)
    source = from_rows(name, [["?"] * frame.shape[1]])
    numeric = [dtype.kind in "iuf" for dtype in frame.dtypes]
    levels = dict.fromkeys(declared_categories(frame))
    source.declared = Declarations(list(map(str, frame.columns)), numeric, levels)
    source.frame, source.missing = frame, frozenset({""})
    return source


def read_parquet(name: str, content: bytes) -> Source:
    """Read a Parquet file. An index that pandas gave a name becomes a column."""
    try:
        from pyarrow.parquet import read_metadata
    except ImportError as error:
        raise InputError(
            f'{name} is a Parquet file. To read it, add the "parquet" extra: pip install pyarrow.'
        ) from error
    about = read_metadata(io.BytesIO(content))
    check_size(name, about.num_rows, about.num_columns)
    frame = pd.read_parquet(io.BytesIO(content), dtype_backend="numpy_nullable")
    # Only categories of text come back as categories by themselves.
    written = (about.schema.to_arrow_schema().pandas_metadata or {}).get("columns", ())
    categories = {column["name"] for column in written if column["pandas_type"] == "categorical"}
    frame = frame.astype(dict.fromkeys(categories.intersection(frame), "category"))
    frame = frame.reset_index(drop=not any(frame.index.names))
    return from_frame(name, frame.rename(columns=lambda header: clean(str(header))))


def is_libsvm(source: Source) -> bool:
    """Whether the first lines are each a label followed by ``index:value`` pairs."""
    lines = (line for line in islice(source.lines(), 20) if line.strip() and line[0] != "#")
    matches = list(map(_LIBSVM_LINE.fullmatch, lines))
    return all(matches) and any(match and match[1] for match in matches)


def read_libsvm(source: Source, known_columns: int) -> Source:
    """Read a libsvm file. A later one may lack the last of its training table's `known_columns`."""
    from sklearn.datasets import load_svmlight_file  # Slow to import.

    try:
        lines = io.BytesIO(source.content[:].replace(b"\r", b"\n"))
        rows, labels = load_svmlight_file(lines, zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{source.name} breaks the libsvm format ({error}). Fix it.") from error
    check_size(source.name, *rows.shape)
    rows.resize(len(labels), max(rows.shape[1], known_columns))
    frame = pd.DataFrame(rows.toarray()).add_prefix("feature_")
    # Most files count from 1. A later one keeps the column, which its training table may have.
    if not known_columns and not rows[:, 0].nnz:
        frame = frame.iloc[:, 1:]
    return from_frame(source.name, frame.assign(label=pd.Series(labels).convert_dtypes()))
