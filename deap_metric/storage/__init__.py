"""What the package keeps on disk: atomic files, versioned documents, arrays and run folders."""

# ruff: noqa: F401

from deap_metric.storage.arrays import pack_array, unpack_array
from deap_metric.storage.documents import explain_damage, read_document, to_json, write_document
from deap_metric.storage.files import StrPath, atomic_open, ensure_writable, write_atomic
