"""An estimator in readable notation, and as code."""

from bayes_est.errors import listing
from bayes_est.inference.statement import Description
from bayes_est.model.family import Family
from bayes_est.priors.prior import Prior, format_value
from bayes_est.statistics.digest import Digest


def described(estimator: Family, digest: Digest) -> Description:
    lines = [f"{digest.name} ~ {estimator.notation()}"]
    lines += [
        f"{name} = {format_value(v)[:300]}  (known)" for name, v in estimator.stated_values.items()
    ]
    for form, prior in estimator.priors.items():
        lines.append(
            _prior_line(form, prior) + ("" if form in estimator.arguments else "  (default)")
        )
    if estimator.joint:
        lines.append(f"({', '.join(estimator.joint_variables)}) ~ {estimator.joint}")
    about = []
    if labels := estimator.vector_labels(digest.labels):
        about.append(f"Vectors run over {listing(labels, 12)}.")
    if digest.groups is not None:
        own = [form for form in estimator.unknowns if not estimator.is_shared(form)]
        about.append(f"Each group has its own {' and '.join(own)}." if own else "")
    if not estimator.has_proper_prior:
        about.append("The prior is improper: it has no units, and does not integrate to one.")
    subject = "" if digest.name == "y" else f" of {digest.name}"
    kind = "Linear regression" if estimator.takes_predictors else f"{estimator.family} model"
    notation = "\n".join(line[:2000] for line in lines)
    return Description(kind + subject, notation, about, _python_code(estimator, digest))


def _prior_line(form: str, prior: Prior) -> str:
    matrix = form == "cov"
    densities = {
        "Flat": "1",
        "HalfFlat": "1",
        "ScaleFree": f"det({form})^(−(d+1)/2)" if matrix else f"1/{form}",
        "PowerLaw": f"{f'det({form})' if matrix else form}^{format_value(prior.get('power'))}",
    }
    return (
        f"p({form}) ∝ {densities[prior.name]}" if prior.name in densities else f"{form} ~ {prior}"
    )


def _python_code(estimator: Family, digest: Digest) -> str:
    rows = digest.rows
    columns = [
        name
        for name, extra in estimator.extras.items()
        if extra.default is None or rows is None or (rows.columns[name] != extra.default).any()
    ]
    columns += ["weights"] * (digest.n != digest.n_rows) + ["by"] * (digest.groups is not None)
    data = "X, y" if estimator.takes_predictors else "data"
    arguments = ", ".join([data, *(f"{name}={name}" for name in columns)])
    parsed = f"be.parse({str(estimator)!r})"
    return f"import bayes_est as be\n\nestimator = {parsed}\nestimator.fit({arguments})"
