"""What the workbench's tabs share. Users' text reaches the page only through `escape`."""

import base64
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path, PureWindowsPath
from typing import Any

import ipywidgets as widgets
import pandas as pd

LABELLED: dict[str, Any] = {"style": {"description_width": "8em"}, "layout": {"width": "28em"}}


class Status(widgets.HTML):
    """The line that says what happened, or what went wrong."""

    def say(self, text: str, colour: str = "inherit") -> None:
        """Show `text` as it is."""
        self.value = f'<span role="status" style="color: {colour}">{escape(text)}</span>'

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Show any error of the block, which Jupyter would hide in its log."""
        try:
            yield
        except Exception as error:
            self.say(str(error) or type(error).__name__, "#d55e00")


def button(text: str, status: Status, action: Callable[[], None], **style: Any) -> widgets.Button:
    """Return a button whose errors go to `status`."""
    made = widgets.Button(description=text, **style)
    made.on_click(lambda _: status.errors()(action)())
    return made


def on_change(widget: Any, status: Status, action: Callable[[Any], None]) -> None:
    """Call `action` with each new value of `widget`, and send its errors to `status`."""
    widget.observe(status.errors()(lambda change: action(change.new)), "value")


def uploader(text: str, status: Status, load: Callable[[Path], None]) -> widgets.FileUpload:
    """Return a button that hands `load` the user's file, in a temporary folder."""

    def receive(files: tuple[Any, ...]) -> None:
        for file in files:
            with tempfile.TemporaryDirectory() as folder:
                # This kind of path drops the folders of either system.
                path = Path(folder, PureWindowsPath(file["name"]).name)
                path.write_bytes(file["content"])
                load(path)

    made = widgets.FileUpload(description=text, layout={"width": "16em"})
    on_change(made, status, receive)
    return made


def download(name: str, content: str | bytes) -> str:
    """Return the HTML of a link that saves `content`."""
    raw = content.encode() if isinstance(content, str) else content
    address = f"data:application/octet-stream;base64,{base64.b64encode(raw).decode()}"
    return f'<a download="{name}" href="{address}" style="text-decoration: underline">{name}</a>'


def grid(frame: pd.DataFrame) -> str:
    """Return the HTML of a few rows."""
    table = frame.to_html(escape=True, border=0, max_cols=30, float_format="{:.5g}".format)
    return f'<div class="jp-RenderedHTMLCommon" style="overflow-x: auto">{table}</div>'
