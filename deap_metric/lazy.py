"""Public names that are imported when they are first used."""

from importlib import import_module
from typing import Any


def import_on_use(package: str, names: dict[str, list[str]], modules: dict[str, str]) -> Any:
    """Return a package's ``__getattr__`` and ``__dir__``.

    `names` lists the public names in each of its modules, and `modules` gives the path of each
    module that is itself a public name.
    """
    homes = {name: home for home, listed in names.items() for name in listed} | modules

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f".{homes[name]}", package)
        return module if name in modules else getattr(module, name)

    return find, lambda: sorted(homes)
