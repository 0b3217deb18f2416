"""The driver's density, in a form that nutpie samples."""

import ctypes
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from nutpie.compiled_pyfunc import from_pyfunc

from bayes_est.base.arrays import Array
from bayes_est.compiler.assembly import MachineCode
from bayes_est.compiler.exclusive import PYTENSOR
from bayes_est.engine.driver import driver_assembly

_LOGP = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, *[ctypes.c_void_p] * 4)


def nutpie_model(settings: Array, size: int, start: Callable[[int], Array]) -> Any:
    """Of one vector "z". `settings` are the driver's, and `start` takes a chain's seed."""
    with PYTENSOR:
        driver = _driver()
    try:
        return _called_directly(driver, settings, size, start)
    except (ImportError, TypeError):
        return _called_through_python(driver, settings, size, start)


@cache
def _driver() -> MachineCode:
    return MachineCode(driver_assembly())


def _called_directly(
    driver: MachineCode, settings: Array, size: int, start: Callable[[int], Array]
) -> Any:
    """Through a class that is private to nutpie."""
    from nutpie.compile_pymc import CompiledPyMCModel

    return CompiledPyMCModel(
        dims={},
        compiled_logp_func=SimpleNamespace(address=driver.address_of("logp")),
        compiled_expand_func=SimpleNamespace(address=driver.address_of("expand")),
        initial_point_func=start,
        shared_data={},
        shared_var_keys={},
        user_data=settings,
        n_expanded=size,
        shape_info=(["z"], [slice(0, size)], [(size,)]),
        logp_func=None,
        expand_func=None,
        _n_dim=size,
        _shapes={"z": (size,)},
        _coords={},
    )


def _called_through_python(
    driver: MachineCode, settings: Array, size: int, start: Callable[[int], Array]
) -> Any:
    """Through its public interface, at the cost of a Python call for each step."""
    function = _LOGP(driver.address_of("logp"))

    def logp(z: Array) -> tuple[float, Array]:
        z, gradient, value = np.ascontiguousarray(z), np.empty(size), np.empty(1)
        diverged = function(size, *(a.ctypes.data for a in (z, gradient, value, settings)))
        return -np.inf if diverged else float(value[0]), gradient

    def expand(z: Array) -> dict[str, Array]:
        return {"z": z.copy()}

    return from_pyfunc(
        size,
        lambda: logp,
        lambda *_: expand,
        [np.dtype(float)],
        [(size,)],
        ["z"],
        make_initial_point_fn=start,
    )
