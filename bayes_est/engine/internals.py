"""Every private name of PyMC that we use. pyproject.toml bounds its version for their sake."""

from collections.abc import Callable
from typing import Any

from pymc.distributions.mixture import _Hurdle
from pymc.distributions.multivariate import _LKJCholeskyCovRV
from pymc.distributions.transforms import _default_transform

from bayes_est.base.arrays import Tensor


def default_transform(rv: Tensor) -> Any:
    """The transform that PyMC gives a free variable of this distribution, or None."""
    return _default_transform(rv.owner.op, rv)


def set_default_transform(op_class: type, choose: Callable[[Any, Tensor], Any]) -> None:
    _default_transform.register(op_class, choose)


def is_packed_lkj(rv: Tensor) -> bool:
    """Whether it is the packed factor that `pm.LKJCholeskyCov` declares."""
    return isinstance(rv.owner.op, _LKJCholeskyCovRV)


def printed_name(rv: Tensor) -> str | None:
    names = getattr(rv.owner.op, "_print_name", None)
    return str(names[0]) if names else None


def hurdle(name: str, chance: Tensor, amount: Tensor, **options: Any) -> Tensor:
    """What `pm.HurdleGamma` declares, for any distribution of amounts."""
    return _Hurdle._create(name=name, nonzero_p=chance, nonzero_dist=amount, **options)
