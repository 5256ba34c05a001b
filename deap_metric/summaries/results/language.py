"""A language: its texts, its numbers and its agreement, all read from a file of data."""

import re
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any

from deap_metric.checks import look_up
from deap_metric.errors import InputError, located, option
from deap_metric.storage.config import load_toml
from deap_metric.summaries.vocabulary.files import read_text
from deap_metric.wording import listed

_FOLDER = Path(__file__).with_name("languages")
LANGUAGES = tuple(sorted(path.stem for path in _FOLDER.glob("*.toml")))

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
# Every text may name these, so that it can agree with the subject.
_ALWAYS = ("the", "subject")

Entry = str | dict[str, str]
"""A text, or one for each grammatical form."""


class Language:
    """The words of one language, for sentences about one subject.

    Parameters
    ----------
    name : str or path-like
        One of `LANGUAGES`, or a TOML file like theirs.
    subject : str, optional
        What the rows are, in the plural. By default the language's word for "rows".

    Examples
    --------
    >>> spanish = Language("es", "muestras")
    >>> spanish.quantifier("almost all"), spanish.term("high", spanish.noun("presión")[1])
    (('casi todas', 'tienen'), 'alta')
    """

    def __init__(self, name: Any = "en", subject: str | None = None) -> None:
        self._data = _built_in(name) if name in LANGUAGES else _own(name)
        self.code, self.measures = self._data["code"], self._data["measures"]
        self.subject, self._form = self.noun(str(subject or self._data["subject"]))

    def say(self, key: str, **values: object) -> str:
        """Fill in a text. Whole numbers get this language's thousands mark."""
        texts = self._data["text"]
        values |= {"the": _agreeing(texts["the"], self._form), "subject": self.subject}

        def fill(placeholder: re.Match[str]) -> str:
            value = values[placeholder[1]]
            return self.number(f"{value:,}") if isinstance(value, int) else str(value)

        return _PLACEHOLDER.sub(fill, _agreeing(texts[key], self._form))

    def noun(self, text: str) -> tuple[str, str]:
        """Return a subject or a label without its article, and its grammatical form."""
        form, bare = self._rule("form", text.replace("_", " ")), text
        for pattern, _ in self._data["rules"]["article"]:
            bare = re.sub(pattern, "", bare, flags=re.IGNORECASE)
        return bare, form

    def term(self, name: str, form: str) -> str:
        """Return a term in agreement with a noun of this `form`.

        A term that the user has already inflected, such as "alta", stays as it is.
        """
        for key, entry in self._data["terms"].items():
            if _folded(name) in (_folded(key), _folded(_agreeing(entry, ""))):
                return _agreeing(entry, form)
        return name

    def quantifier(self, name: str, agree: bool = True) -> tuple[str, str]:
        """Return the words that go before "the rows", and the verb that goes with them."""
        other, verb = self.say("other_quantifier", quantifier=name), self.say("verb")
        for key, entry in self._data["quantifiers"].items():
            spellings = [key, *([entry] if isinstance(entry, str) else entry.values())]
            if {_folded(name), _folded(other)} & set(map(_folded, spellings)):
                verb = _agreeing(self._data["verbs"].get(key, verb), self._form)
                return _agreeing(entry, self._form if agree else ""), verb
        return other, verb

    def word(self, english: str) -> str:
        """Translate the name of a search, or the reason why a column is left out."""
        return _agreeing(self._data["words"].get(english, english), self._form)

    def join(self, parts: list[str], connective: str = "and") -> str:
        """Join parts with commas, and with "and" or "or" before the last."""
        if len(parts) < 2:
            return "".join(parts)
        return f"{', '.join(parts[:-1])} {self._rule(connective, parts[-1])} {parts[-1]}"

    def number(self, english: str) -> str:
        """Put this language's marks in a number that is written with English ones."""
        marks = {".": self._data["decimal_mark"], ",": self._data["thousands_mark"]}
        return english.translate(str.maketrans(marks))

    def count(self, rows: int) -> str:
        """Return, say, "63 steels"."""
        return self.say("count_of_one" if rows == 1 else "count", number=rows)

    def percent(self, share: float) -> str:
        """Write a share so that neither a few rows nor nearly all pass for none or all."""
        decimals, nearest_end = 0, 100 * min(share, 1 - share)
        while 1e-7 < nearest_end < 0.95 / 10**decimals:
            decimals += 1
        return self.say("percent", number=self.number(f"{100 * share:.{decimals}f}"))

    def _rule(self, name: str, text: str) -> str:
        rules = self._data["rules"][name]
        return next((result for rule, result in rules if re.search(rule, text, re.IGNORECASE)), "")


def _agreeing(entry: Entry, form: str) -> str:
    """Return an entry's text for `form`, or its first."""
    return entry if isinstance(entry, str) else entry.get(form, next(iter(entry.values())))


@cache
def _folded(word: str) -> str:
    """Spell a word as an Xfuzzy file might: without capitals, accents or spaces."""
    letters = unicodedata.normalize("NFKD", word.casefold())
    return "".join(filter(str.isalnum, letters))


@cache
def _built_in(code: str) -> dict[str, Any]:
    return load_toml((_FOLDER / f"{code}.toml").read_text("utf-8"))


def _own(path: Any) -> dict[str, Any]:
    """Read a user's file over the English one, refusing now what would fail after a search."""
    if not (isinstance(path, str | Path) and Path(path).is_file()):
        raise InputError(
            f"{option('language', str(path))} is neither a file nor one of {listed(LANGUAGES)}. "
            "Give one of those, or the path of your own wording."
        )
    data, text = dict(_built_in("en")), read_text(path)
    with located(f"{path}, "):
        try:
            document = load_toml(text)
        except ValueError as error:
            raise InputError(f"not valid TOML: {error}. Follow en.toml.") from None
        for key, value in document.items():
            english = look_up(data, key, "key")
            if type(value) is not type(english):
                raise InputError(f"{key}: this is of the wrong kind. Follow en.toml.")
            for name, entry in value.items() if isinstance(value, dict) else ():
                with located(f"{key}.{name}: "):
                    _check(key, entry, look_up(english, name, "key") if english else "")
            data[key] = english | value if isinstance(value, dict) else value
    return data


def _check(section: str, entry: Any, english: Any) -> None:
    """Refuse an entry whose shape or placeholders are not those of the English one."""
    if isinstance(english, list):
        pairs = entry if section == "rules" and isinstance(entry, list) else [entry]
        if not all(
            isinstance(pair, list) and list(map(type, pair)) == [str, str] for pair in pairs
        ):
            raise InputError("expected pairs of texts. Follow en.toml.")
        try:
            for pattern, _ in pairs if section == "rules" else ():
                re.compile(pattern)
        except re.error as error:
            raise InputError(f"{error}, in a regular expression. Correct it.") from None
        return
    allowed = dict.fromkeys([*_ALWAYS, *_PLACEHOLDER.findall(english)])
    for text in entry.values() if isinstance(entry, dict) and entry else [entry]:
        if not isinstance(text, str):
            raise InputError("expected a text, or a table of them. Follow es.toml.")
        for placeholder in _PLACEHOLDER.findall(text):
            look_up(allowed, placeholder, "placeholder")
