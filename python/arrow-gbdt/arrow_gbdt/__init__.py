"""Gradient-boosted trees that tune themselves, on data frames, arrays and Arrow streams.

import arrow_gbdt as gbdt

model = gbdt.train(flights, label="is_late")
model.predict(schedule)
model.explain(schedule, top_k=3)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _cuda, _native

if TYPE_CHECKING:
    from ._estimators import GBDTClassifier, GBDTRanker, GBDTRegressor
    from ._model import Model, load
    from ._page import Report
    from ._reporting import GBDTWarning, Progress
    from ._training import Dataset, cv, train

__all__ = [
    "Dataset",
    "GBDTClassifier",
    "GBDTRanker",
    "GBDTRegressor",
    "GBDTWarning",
    "Model",
    "Progress",
    "Report",
    "cv",
    "load",
    "train",
]
__version__ = _native.VERSION

# PyArrow and scikit-learn take long to import, so each name is loaded on its first use.
_MODULES = {
    "_estimators": ("GBDTClassifier", "GBDTRanker", "GBDTRegressor"),
    "_model": ("Model", "load"),
    "_page": ("Report",),
    "_reporting": ("GBDTWarning", "Progress"),
    "_training": ("Dataset", "cv", "train"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                globals()[name] = getattr(import_module(f".{module}", __name__), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


_native.set_python_packages(_cuda.nvidia_package_folders())
