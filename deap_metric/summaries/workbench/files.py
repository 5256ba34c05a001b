"""Buttons that take a file from the user, and links that give one back.

ipywidgets' own upload button sends a file as one message. It dies on a file that is too large for
the server, and ignores one that is chosen twice.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

from anywidget import AnyWidget
from traitlets import Int, Unicode

from deap_metric.errors import InputError
from deap_metric.summaries.workbench.parts import Status

MOST_BYTES = 200_000_000
_SCRIPT = Path(__file__).with_name("files.js").read_text("utf-8")


class Upload(AnyWidget):
    """A button that hands `load` the name and the content of the user's file."""

    _esm = _SCRIPT
    label = Unicode().tag(sync=True)
    most_bytes = Int(MOST_BYTES).tag(sync=True)

    def __init__(self, label: str, status: Status, load: Callable[[str, bytes], None]) -> None:
        super().__init__(label=label)
        self.load, self._content = status.errors()(load), bytearray()
        self.on_msg(status.errors()(self._receive))

    def _receive(self, _: object, file: dict[str, Any], pieces: list[memoryview]) -> None:
        if file["size"] > self.most_bytes:
            raise InputError(
                f"{file['name']} has {file['size'] / 1e6:,.0f} MB, and an upload may have "
                f"{self.most_bytes / 1e6:,.0f} MB. In a notebook, use Workbench(read_table(path))."
            )
        self._content[file["start"] :] = pieces[0]
        if len(self._content) == file["size"]:
            content, self._content = bytes(self._content), bytearray()
            self.load(file["name"], content)


class Download(AnyWidget):
    """A link that saves, under the name `label`, what `make` returns at the time of the click."""

    _esm = _SCRIPT
    label = Unicode().tag(sync=True)

    def __init__(self, label: str, status: Status, make: Callable[[], str | bytes]) -> None:
        super().__init__(label=label)
        self.make = make
        self.on_msg(status.errors()(self._answer))

    def _answer(self, *_: object) -> None:
        content = self.make()
        self.send({}, [content.encode() if isinstance(content, str) else content])


@contextmanager
def on_disk(name: str, content: bytes) -> Iterator[Path]:
    """Hold an upload in a temporary folder, which is kept out of the block's errors."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # This kind of path drops the folders of either system.
        path = Path(folder, PureWindowsPath(name).name)
        path.write_bytes(content)
        try:
            yield path
        except InputError as error:
            error.args = (str(error).replace(folder + os.sep, ""),)
            raise
