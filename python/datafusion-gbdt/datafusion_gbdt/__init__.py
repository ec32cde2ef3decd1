"""Gradient-boosted trees in SQL, on data frames and files.

context = Context()
context.register("flights", flights)
context.sql("SELECT * FROM gbdt_train('late', flights, label => 'is_late')")
context.sql("SELECT * FROM gbdt_predict('late', 'schedule.csv')").to_pandas()
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from arrow_gbdt._cuda import nvidia_package_folders

from . import _native

if TYPE_CHECKING:
    from ._context import Context, Result

__all__ = ["Context", "Result"]
__version__ = _native.VERSION

if not TYPE_CHECKING:
    # The `gbdt` command does not wait for PyArrow's import.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("._context", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


_native.set_python_packages(nvidia_package_folders())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_native.before_fork, after_in_parent=_native.after_fork_in_parent)
