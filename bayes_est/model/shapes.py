"""The dimensions of an estimator's results on given data, and a check that its priors fit them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from bayes_est.errors import ModelError, listing
from bayes_est.model.alignment import OWN_AXES, core_ndim
from bayes_est.model.family import Family
from bayes_est.priors.prior import Prior
from bayes_est.statistics.digest import Digest
from bayes_est.statistics.rows import Rows


class Shapes:
    def __init__(self, estimator: Family, digest: Digest) -> None:
        self._estimator, self._groups = estimator, digest.groups
        self._labels = estimator.vector_labels(digest.labels)
        self.width = len(self._labels or ())
        self.independent_groups = digest.groups is not None and not (
            estimator.hierarchical or "shared" in estimator.arguments
        )
        self.copies = len(digest.groups or ()) if self.independent_groups else 1
        """How many independent copies of one model the fit consists of."""

    @cached_property
    def coords(self) -> dict[str, Any]:
        dim = self._estimator.label_dim
        coords = {"group": self._groups, dim: self._labels}
        if any(parameter.domain.ndim == 2 for parameter in self._estimator.parameters):
            coords[f"{dim}_bis"] = self._labels
        return {name: labels for name, labels in coords.items() if labels is not None}

    @cached_property
    def dims(self) -> dict[str, tuple[str, ...]]:
        """For every unknown in every form, in the order that results show them."""
        estimator, dim = self._estimator, self._estimator.label_dim
        dims: dict[str, tuple[str, ...]] = {}
        for form in estimator.unknowns:
            parameter = estimator.parameter(form)
            lead = () if self._groups is None or estimator.is_shared(form) else ("group",)
            specimen = np.ones((1,) * parameter.domain.ndim)
            for name, value in estimator.derive(form, specimen).items():
                dims[name] = lead + (dim, f"{dim}_bis")[: np.ndim(value)]
        return dims | dict.fromkeys(estimator.derived, max(dims.values(), default=()))

    def observed_dims(self, rows: Rows) -> tuple[str, ...]:
        return ("row", self._estimator.label_dim)[: rows.y.ndim]

    @cached_property
    def per_group_numbers(self) -> list[str]:
        """Paths of the priors' arguments that differ by group. Raises if any has a wrong shape."""
        estimator = self._estimator
        estimator.require_no_labels()
        for form, value in estimator.stated_values.items():
            self._is_per_group(form, value.shape, estimator.parameter(form).domain.ndim, False)
        stated = [(k, v, estimator.parameter(k).domain.ndim) for k, v in estimator.priors.items()]
        stated += [("prior", estimator.joint, 0)] if estimator.joint else []
        return [path for form, prior, ndim in stated for path in self._walk(prior, form, ndim)]

    def _walk(self, prior: Prior, path: str, ndim: int) -> Iterator[str]:
        for key, value in prior.arguments.items():
            where = f"{path}.{key}"
            if isinstance(value, tuple):
                for i, part in enumerate(value):
                    yield from self._walk(part, f"{where}.{i}", ndim)
            elif isinstance(value, Prior):
                if not prior.is_hyperprior(key):
                    yield from self._walk(value, where, 1 if key == "sd_dist" else ndim)
            elif prior.name not in OWN_AXES:
                own = core_ndim(self._estimator, prior, key, ndim)
                if self._is_per_group(f"{prior.name}'s {key}", value.shape, own, True):
                    yield where

    def _is_per_group(self, what: str, shape: tuple[int, ...], ndim: int, may_be: bool) -> bool:
        core = (self.width,) * ndim
        if shape == core or (shape == () and ndim < 2):
            return False
        if may_be and self._groups is not None and shape == (len(self._groups), *core):
            return True
        expected = f"the shape {core}, for {listing(self._labels or ())}" if ndim else "one number"
        by_group = ", or that for each group" if may_be and self._groups is not None else ""
        raise ModelError(f"{what} has the shape {shape}; expected {expected}{by_group}.")
