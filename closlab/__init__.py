"""closlab: a P4 and RoCEv2 testbed for AI data-centre fabrics."""

import importlib
from typing import TYPE_CHECKING, Any

from closlab.errors import CloslabError, InputError, RunError
from closlab.version import VERSION as __version__

if TYPE_CHECKING:
    from closlab.api import compare, run
    from closlab.fabric import Fabric
    from closlab.results.comparison import Comparison
    from closlab.results.explain import explain
    from closlab.results.result import Result

__all__ = [
    "CloslabError",
    "Comparison",
    "Fabric",
    "InputError",
    "Result",
    "RunError",
    "__version__",
    "compare",
    "explain",
    "run",
]

# Imported on first use, so that `closlab --help` and pytest's start don't wait for them.
_MODULES = {
    "run": "api",
    "compare": "api",
    "Comparison": "results.comparison",
    "explain": "results.explain",
    "Fabric": "fabric",
    "Result": "results.result",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'closlab' has no attribute {name!r}")
    return getattr(importlib.import_module(f"closlab.{_MODULES[name]}"), name)
