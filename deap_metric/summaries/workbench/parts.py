"""What the workbench's tabs share. Users' text reaches the page only once it is escaped."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ipywidgets as widgets
import pandas as pd

from deap_metric.reporting.pages import page_name, page_text


class Status(widgets.HTML):
    """The line that says what happened, or what went wrong."""

    def say(self, text: str, is_error: bool = False) -> None:
        """Show `text` as it is."""
        kind = "dm-error" if is_error else ""
        self.value = f'<div role="status" class="{kind}">{page_text(text)}</div>'

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Show any error of the block, which Jupyter would hide in its log."""
        try:
            yield
        except Exception as error:
            self.say(str(error) or type(error).__name__, is_error=True)


def button(text: str, status: Status, action: Callable[[], None], **style: Any) -> widgets.Button:
    """Return a button whose errors go to `status`."""
    made = widgets.Button(description=text, **style)
    made.on_click(lambda _: status.errors()(action)())
    return made


def on_change(widget: Any, status: Status, action: Callable[[Any], None]) -> None:
    """Call `action` with each new value of `widget`, and send its errors to `status`."""
    widget.observe(status.errors()(lambda change: action(change.new)), "value")


def text_box(label: str, rows: int = 1, **traits: Any) -> Any:
    """Return a box that sends its text when the user leaves it.

    Keystrokes would be queued, and the last of them could arrive after a click on Start.
    """
    if rows == 1:
        return widgets.Text(description=label, continuous_update=False, **traits)
    return widgets.Textarea(description=label, continuous_update=False, rows=rows, **traits)


def explained(control: Any, explanation: str) -> widgets.VBox:
    """Return a control above its explanation, which is our own HTML."""
    if not isinstance(control, widgets.Checkbox):
        control.add_class("dm-control")
    return widgets.VBox([control, widgets.HTML(explanation).add_class("dm-help")])


def row(*children: Any) -> widgets.HBox:
    """Lay out widgets side by side, on further lines if need be."""
    return widgets.HBox(children).add_class("dm-row")


def fields(*children: Any) -> widgets.Box:
    """Lay out widgets in as many equal columns as fit."""
    return widgets.Box(children).add_class("dm-fields")


def grid(cells: pd.DataFrame) -> str:
    """Return the HTML of a few rows of text."""
    header = "".join(f"<th>{page_name(name)}</th>" for name in cells.columns)
    rows = ("".join(f"<td>{page_text(cell)}</td>" for cell in one) for one in cells.to_numpy())
    body = "".join(f"<tr>{one}</tr>" for one in rows)
    return f'<div class="dm-scroll"><table><tr>{header}</tr>{body}</table></div>'
