"""Heavy libraries, imported on first use so that closed forms and `--help` never wait for them."""

import importlib
from typing import Any


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module(self._module), name)


bmb: Any = _Deferred("bambi")
pd: Any = _Deferred("pandas")
pm: Any = _Deferred("pymc")
pt: Any = _Deferred("pytensor.tensor")
xr: Any = _Deferred("xarray")
