"""An estimator as an immutable value: what was stated for each parameter, checked."""

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from bayes_est.base.arrays import Array, Values
from bayes_est.base.labelled import axes_of
from bayes_est.errors import ModelError
from bayes_est.model.parameters import Parameter
from bayes_est.priors.prior import Prior, as_prior, format_call, is_distribution
from bayes_est.priors.signatures import JOINT


class Specification:
    parameters: ClassVar[tuple[Parameter, ...]]
    joint_priors: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """For each joint prior that `prior=` takes, the variables on which it is stated."""
    options: ClassVar[tuple[str, ...]] = ()
    """Keywords that are neither priors nor known values."""

    arguments: Mapping[str, Any]

    def __init__(self, **arguments: Any) -> None:
        given = {key: value for key, value in arguments.items() if value is not None}
        keywords = self.keywords()
        if strangers := set(given) - set(keywords):
            raise ModelError(
                f"{self.family} has no {', '.join(sorted(strangers))}; "
                f"it takes {', '.join(keywords)}."
            )
        checked = {key: self._checked(key, given[key]) for key in keywords if key in given}
        checked = {key: value for key, value in checked.items() if value is not None}
        object.__setattr__(self, "arguments", MappingProxyType(checked))
        self._check_together()

    @classmethod
    def keywords(cls) -> list[str]:
        forms = [form for parameter in cls.parameters for form in parameter.forms]
        return [*forms, *(["prior"] if cls.joint_priors else []), *cls.options, "shared"]

    @classmethod
    def parameter(cls, form: str) -> Parameter:
        return next(parameter for parameter in cls.parameters if form in parameter.forms)

    @property
    def family(self) -> str:
        return type(self).__name__

    def _checked(self, key: str, value: Any) -> Any:
        """The stored form of one argument; None leaves it out. Families check their own options."""
        if key == "shared":
            return self._checked_shared(value)
        if key == "prior":
            prior = as_prior(value)
            names = {part.name for part in prior.get("comp_dists", (prior,))}
            if len(names) > 1 or not names <= set(self.joint_priors):
                raise ModelError(
                    f"prior= takes {' or '.join(self.joint_priors)}, or a Mixture of one of these, "
                    f"not {' with '.join(sorted(names))}."
                )
            return prior
        domain = self.parameter(key).domain
        if not is_distribution(value):
            return domain.known(value, key)
        prior = as_prior(value)
        for name in {prior.name, *(part.name for part in prior.parts)} & set(JOINT):
            raise ModelError(f"{name} is a joint prior: pass it as prior=, not as {key}=.")
        domain.check_prior(prior, key)
        return prior

    def _checked_shared(self, value: Any) -> tuple[str, ...] | None:
        names = list(value) if isinstance(value, list | tuple | set) else [value]
        forms = [form for parameter in self.parameters for form in parameter.forms]
        if any(not isinstance(name, str) or name not in forms for name in names):
            raise ModelError(f"shared= takes names among {', '.join(forms)}, not {value!r}.")
        return tuple(sorted({self.parameter(name).name for name in names})) or None

    def _check_together(self) -> None:
        joint = self.joint_variables
        for parameter in self.parameters:
            stated = [form for form in parameter.forms if form in self.arguments]
            stated += ["prior"] if set(joint) & set(parameter.forms) else []
            if len(stated) > 1:
                raise ModelError(f"State only one of {' and '.join(f'{s}=' for s in stated)}.")
            if not stated and parameter.default is None:
                raise ModelError(f"{self.family} needs {parameter.name}=, a number or a prior.")

    @property
    def joint(self) -> Prior | None:
        return self.arguments.get("prior")

    @property
    def joint_variables(self) -> tuple[str, ...]:
        if self.joint is None:
            return ()
        return self.joint_priors[self.joint.get("comp_dists", (self.joint,))[0].name]

    def form_of(self, parameter: Parameter) -> str:
        """The keyword under which a parameter is stated, or else its name."""
        stated = (*self.arguments, *self.joint_variables)
        return next((form for form in parameter.forms if form in stated), parameter.name)

    @cached_property
    def priors(self) -> dict[str, Prior]:
        """Separate priors, defaults included, by the variable on which each is stated."""
        return self.stated_or_default_priors()

    def stated_or_default_priors(self) -> dict[str, Prior]:
        forms = {self.form_of(parameter): parameter for parameter in self.parameters}
        stated = {
            form: self.arguments.get(form, parameter.default)
            for form, parameter in forms.items()
            if form not in self.joint_variables
        }
        return {form: prior for form, prior in stated.items() if isinstance(prior, Prior)}

    @cached_property
    def unknowns(self) -> tuple[str, ...]:
        """The variables on which priors are stated."""
        forms = (self.form_of(parameter) for parameter in self.parameters)
        return tuple(f for f in forms if f in self.priors or f in self.joint_variables)

    @property
    def stated_values(self) -> Values:
        return {k: v for k, v in self.arguments.items() if isinstance(v, np.ndarray)}

    @cached_property
    def known(self) -> Values:
        """Known parameters, in every form."""
        return self.complete(self.stated_values)

    @property
    def all_priors(self) -> list[Prior]:
        return [*self.priors.values(), *([self.joint] if self.joint else [])]

    @property
    def has_proper_prior(self) -> bool:
        return all(prior.proper for prior in self.all_priors)

    @property
    def hierarchical(self) -> bool:
        return any(prior.hierarchical for prior in self.all_priors)

    @cached_property
    def has_labels(self) -> bool:
        """Whether any array still waits to be put in the order of the data."""
        return any(
            value.has_labels if isinstance(value, Prior) else any(axes_of(value))
            for value in self.arguments.values()
        )

    def require_no_labels(self) -> None:
        if self.has_labels:
            raise ModelError(
                f"The labels in {self} cannot be matched here. Pass plain numbers (.to_numpy()), "
                "with groups, classes and categories sorted, and columns as in the data."
            )

    def is_shared(self, form: str) -> bool:
        return self.parameter(form).name in self.arguments.get("shared", ())

    def derive(self, form: str, value: Array) -> Values:
        """Every version of a parameter that results offer. Works on arrays and on tensors."""
        return self.parameter(form).derive(form, value)

    def in_form(self, form: str, value: Array) -> Array:
        """A parameter's value under its name, restated as `form`."""
        return self.parameter(form).in_form(form, value)

    def complete(self, values: Values) -> Values:
        """Add the derived forms of each parameter that is present, such as sigma from variance."""
        derived: Values = {}
        for parameter in self.parameters:
            forms = (self.form_of(parameter), *parameter.forms)
            if form := next((form for form in forms if form in values), None):
                derived |= self.derive(form, values[form])
        return derived | {name: value for name, value in values.items() if name not in derived}

    def as_stated(self, values: Values) -> Values:
        """The unknowns among `values`, each in the form on which its prior is stated."""
        values = self.complete(values)
        return {
            form: values[form] if form in values else self.in_form(form, values[parameter.name])
            for form in self.unknowns
            if (parameter := self.parameter(form)).name in values
        }

    def argument_ndim(self, prior: Prior, key: str) -> int:
        """0, 1 or 2 for a multivariate or joint prior's number, vector or matrix."""
        return prior.signature.argument_ndim.get(key, 0)

    def structure(self) -> tuple[Any, ...]:
        """What decides the PyMC graph, besides the priors and the shapes of the numbers."""
        return (self.arguments.get("shared"), tuple(map(self.form_of, self.parameters)))

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed; None returns one to its default."""
        return type(self)(**{**self.arguments, **changes})

    @cached_property
    def flat(self) -> Self:
        """The same likelihood under flat priors, whose mode is the MLE."""
        flat = {form: self.parameter(form).domain.flat() for form in self.unknowns}
        return self.replace(prior=None, **flat)

    def __repr__(self) -> str:
        return format_call(self.family, self.arguments)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"An estimator is immutable; use .replace({name}=...).")

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), dict(self.arguments))


def _rebuild(family: type[Specification], arguments: dict[str, Any]) -> Specification:
    return family(**arguments)
