"""Options in a TOML file: keys at the top serve every command, and ``[name]`` tables serve one."""

import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from deap_metric.errors import InputError
from deap_metric.wording import suggestion

VERSION = 1
MAX_BYTES = 2**22
# Parsing takes memory for every key and table, and for a dotted key the square of its parts.
_MOST_PARTS = 1_000
# A string or a comment. One that is never closed runs to the end, so that no text is read twice.
_TEXT = re.compile(
    r"""\"{3}(?:\\.|[^"\\]|"(?!"{2}))*+"{0,5}|'{3}.*?(?:'{3,5}|\Z)|"(?:\\.|[^"\\])*+"?|'[^']*'?|#[^\n]*""",
    re.DOTALL,
)


def read_config(path: Path, command: str, keys: Mapping[str, Collection[str]]) -> dict[str, Any]:
    """Read the options that a TOML file offers to one command.

    Parameters
    ----------
    path : Path
        The file.
    command : str
        The command whose table overrides the keys at the top of the file.
    keys : mapping
        The keys that each command knows. The whole file is checked against them.

    Returns
    -------
    dict
        Values by key, with hyphens where the file has underscores.
    """
    document = _parse(path)
    version = document.pop("version", VERSION)
    if version != VERSION:
        raise InputError(
            f"{path}: this release reads configuration version {VERSION}, not {version!r}. "
            "Upgrade deap-metric, or remove the line."
        )
    tables = {name: value for name, value in document.items() if isinstance(value, dict)}
    common = {name: value for name, value in document.items() if name not in tables}
    options = _known(common, {key for known in keys.values() for key in known}, str(path))
    for name, table in tables.items():
        if name not in keys:
            raise InputError(
                f"{path}: unknown table [{name}]. Put its keys at the top of the file, "
                f"or under one of {', '.join(f'[{known}]' for known in keys)}."
            )
        overrides = _known(table, keys[name], f"{path}, [{name}]")
        if name == command:
            options |= overrides
    return options


def format_config(options: Mapping[str, Any]) -> str:
    """Write options as `read_config` reads them. TOML has no null, so unset ones are left out."""
    given = {key: value for key, value in options.items() if value is not None}
    return tomli_w.dumps({"version": VERSION, **given})


def load_toml(text: str) -> dict[str, Any]:
    """Parse TOML that may have many keys. Raise `ValueError` if it is not valid, or too costly."""
    lines = _TEXT.sub("", text).splitlines()
    if sum(line.count(".") ** 2 for line in lines) > _MOST_PARTS**2:
        raise ValueError("keys with so many dots are not read")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _parse(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MB, so it is no configuration file.")
    try:
        text = content.decode("utf-8-sig")
        if sum(map(_TEXT.sub("", text).count, ".=[{")) > _MOST_PARTS:
            raise ValueError(f"over {_MOST_PARTS:,} keys, parts of keys and lists are not read")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Lines read like k = 3 or target = "class".'
        ) from None


def _known(table: Mapping[str, Any], known: Collection[str], where: str) -> dict[str, Any]:
    options = {}
    for written, value in table.items():
        key = written.replace("_", "-")
        if key not in known:
            advice = suggestion(key.lower(), known) or "The keys are the options of --help."
            raise InputError(f'{where}: unknown key "{written}". {advice}')
        if key in options:
            raise InputError(f'{where}: "{key}" is set twice. Remove one of the lines.')
        options[key] = value
    return options
