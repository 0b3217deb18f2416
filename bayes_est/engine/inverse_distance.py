"""The default prior of one end of a uniform distribution."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import rv_size_is_none

from bayes_est.arrays import Tensor
from bayes_est.engine.distributions import _ImproperRV


class InverseDistanceRV(_ImproperRV):
    name, signature = "inverse_distance", "()->()"
    _print_name = ("InverseDistance", "\\operatorname{InverseDistance}")


class InverseDistance(pm.Continuous):
    """The improper density 1/|x − origin|."""

    rv_op = InverseDistanceRV()

    @classmethod
    def dist(cls, origin: Any, **kwargs: Any) -> Tensor:
        return super().dist([pt.as_tensor(origin).astype("float64")], **kwargs)

    def support_point(rv: Tensor, size: Tensor, origin: Tensor) -> Tensor:
        return origin + 1 if rv_size_is_none(size) else pt.full(size, origin + 1)

    def logp(value: Tensor, origin: Tensor) -> Tensor:
        return -pt.log(abs(value - origin))
