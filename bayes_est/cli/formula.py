"""From a formula and a file to a fit, through Bambi."""

from __future__ import annotations

import contextlib
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_est.api.fit import Fit
from bayes_est.base.lazy import bmb, pd, pm
from bayes_est.base.quiet import quietly
from bayes_est.catalogue.bambi_models import from_bambi
from bayes_est.cli.reading import note, whole_frame
from bayes_est.cli.source import refuse_dates
from bayes_est.errors import (
    BayesEstError,
    BayesEstWarning,
    DataError,
    LimitExceeded,
    ModelError,
    listing,
)
from bayes_est.inference.from_bambi import FormulaStatement
from bayes_est.model.text import parse_prior
from bayes_est.priors.prior import Prior, unknown_name
from bayes_est.recognise.formula.built import CENTRED
from bayes_est.tables.numbers import looks_numeric, missing_words
from bayes_est.tables.options import ReadOptions
from bayes_est.tables.tables import FileTable, open_table

_ORDINAL, _CODINGS = ("cumulative", "sratio"), ("C", "S", "T")
_OF_LABELS = ("bernoulli", "categorical", *_ORDINAL)
_MOST_LEVELS = 1000


@dataclass(frozen=True)
class _Columns:
    """What the formulas say about the columns that they name."""

    names: list[str]
    labels: list[str]
    """Those that are used only as groups, or inside C()."""
    groups: list[str]
    response: str | None
    """If it is a plain column."""

    @classmethod
    def of(cls, formulas: Sequence[str]) -> _Columns:
        import formulae

        as_labels: set[str] = set()
        others: set[str] = set()
        groups: set[str] = set()
        response = None
        for formula in formulas:
            advice = "Write it like y ~ x + C(kind) + (1|group), with `backticks` around odd names"
            with _explained(f"Cannot read the formula {formula!r}", advice):
                described = formulae.model_description(formula)
                if described.response is None:
                    raise ValueError("it has no response before the ~")
                terms = [*described.common_terms, *(t.expr for t in described.group_terms)]
                parts = [part for term in terms for part in getattr(term, "components", ())]
                if formula is formulas[0]:
                    (own,) = described.response.term.components
                    response = None if hasattr(own, "call") or own.reference else own.name
                    parts.append(own)
                for part in parts:
                    is_coded = hasattr(part, "call") and part.call.callee in _CODINGS
                    is_coded = is_coded and hasattr(part.call.args[0], "name")
                    (as_labels if is_coded else others).update(part.var_names)
                for part in (p for term in described.group_terms for p in term.factor.components):
                    (others if hasattr(part, "call") else groups).update(part.var_names)
        found = {name for name in as_labels | others | groups if name and isinstance(name, str)}
        names = sorted(found, key=lambda name: (formulas[0].find(name) % 10**6, name))
        labels = [name for name in names if name not in others]
        return cls(names, labels, [name for name in labels if name not in as_labels], response)

    def among(self, table: FileTable) -> list[str]:
        """Without the names that stand for something else, such as Sum and np.pi."""
        from formulae.categorical import ENCODINGS

        code = [n for n in self.names if n in ENCODINGS or n.startswith("np.")]
        return [name for name in self.names if name not in code or table.has(name)]


@contextlib.contextmanager
def _explained(what: str, advice: str = "") -> Iterator[None]:
    """Bambi and formulae fail with errors of any type, and some of them print as well."""
    try:
        with quietly(), contextlib.redirect_stdout(io.StringIO()):
            yield
    except BayesEstError:
        raise
    except Exception as error:
        text = next(iter(str(error).strip().splitlines()), type(error).__name__)[:400]
        text = f"{text} is not known" if isinstance(error, KeyError) and " " not in text else text
        raise ModelError(f"{what}: {text.rstrip('.')}.{f' {advice}.' * bool(advice)}") from None


def fit_formula(
    text: str,
    path: str,
    reading: ReadOptions,
    family: str | None,
    link: str | None,
    priors: Sequence[str],
    order: str | None,
) -> Fit:
    """Semicolons part the formula of the response from those of other parameters."""
    family = _family(family or "gaussian")
    if order is not None and family not in _ORDINAL:
        raise ModelError(f"--order is for the ordinal families, {listing(_ORDINAL)}.")
    formulas = [each.strip() for each in text.split(";") if each.strip()]
    columns, stated = _Columns.of(formulas), dict(map(_named_prior, priors))
    if len(stated) < len(priors):
        raise ModelError("--prior is given twice for one name.")
    response = columns.response
    with open_table(path, reading, columns.names) as table:
        names, labels, numbers = columns.among(table), [*columns.labels], []
        if response and family == "bernoulli":
            numbers += [response] * table.is_yes_or_no(response)
        elif response:
            (labels if family in _OF_LABELS else numbers).append(response)
        scan = table.select(names, numbers=numbers, labels=[n for n in labels if n in names])
        declared = {table.column(name) for name in (*reading.labels, *labels) if table.has(name)}
        refuse_dates(table, [name for name in names if table.column(name) not in declared])
        frame = whole_frame(scan)
        rows = frame.dropna()
        if not len(rows):
            why = f"all {len(frame):,} lack a value in {listing(map(repr, names))}"
            why = why if len(frame) else "there is only a header"
            raise DataError(f"{table.name} has no rows to fit: {why}.")
        typed = {
            name: _as_category(rows[name], name in columns.groups)
            for name in names
            if name in labels or (table.kind(name) != "number" and name not in numbers)
        }
        if response and family in _ORDINAL:
            typed[response] = _in_order(typed[response], order)
        with scan.locating(rows), quietly(BayesEstWarning):  # the note below says the same
            rows = rows.assign(**typed).reset_index(drop=True)
            fit = from_bambi(_model(formulas, rows, family, link, stated))
    statement = fit.problem.statement
    assert isinstance(statement, FormulaStatement)
    statement.n_missing = fit.n_missing = len(frame) - len(rows)
    if statement.built.meaning:
        note(statement.built.meaning)
    if centred := [name for name in stated if name + CENTRED in statement.built.inner]:
        note(f"The prior of {listing(centred)} applies at the predictors' means, not at zero.")
    return fit


def _family(name: str) -> str:
    from bambi.defaults.families import BUILTIN_FAMILIES

    known = {each.replace("_", ""): each for each in BUILTIN_FAMILIES}
    known |= {"normal": "gaussian", "studentt": "t", "ordinal": "cumulative"}
    if found := known.get(re.sub(r"[-_ ]", "", name).lower()):
        return str(found)
    raise ModelError(unknown_name("family", name, BUILTIN_FAMILIES))


def _as_category(column: Any, is_group: bool) -> Any:
    values = column.astype(object).infer_objects()
    if not is_group and (levels := values.nunique()) > _MOST_LEVELS:
        raise LimitExceeded(
            f"{column.name} has {levels:,} labels, and a formula takes {_MOST_LEVELS:,}. If they "
            f"are groups, write (1|{column.name})."
        )
    return values.astype("category")


def _in_order(column: Any, order: str | None) -> Any:
    levels = list(column.cat.categories)
    if order is None:
        if any(isinstance(level, str) for level in levels):
            raise ModelError(
                f"An ordinal response needs its labels from the lowest to the highest, as in "
                f"--order {','.join(levels)!r}."
            )
        return column.cat.as_ordered()
    by_text, given = {str(level): level for level in levels}, [*map(str.strip, order.split(","))]
    if sorted(given) != sorted(by_text):
        raise DataError(
            f"--order must name each label of {column.name} once: {listing(by_text, 20)}."
        )
    return column.cat.reorder_categories([by_text[text] for text in given], ordered=True)


def _named_prior(text: str) -> tuple[str, Prior | float]:
    """The name may hold an equals sign of its own, within brackets."""
    depth = np.cumsum([(c in "([") - (c in ")]") for c in text])
    for place in (i for i, c in enumerate(text) if c == "=" and i and not depth[i]):
        return text[:place].strip(), parse_prior(text[place + 1 :])
    raise ModelError(f'--prior takes NAME=PRIOR, as in "age=Normal(mu=0, sigma=1)", not {text!r}.')


def _for_bambi(value: Any) -> Any:
    if not isinstance(value, Prior):
        return value if np.ndim(value) else float(value)
    return bmb.Prior(value.name, **{k: _for_bambi(v) for k, v in value.arguments.items()})


def _model(
    formulas: list[str], rows: Any, family: str, link: str | None, stated: dict[str, Any]
) -> Any:
    def made(priors: dict[str, Any]) -> Any:
        with _explained(f"Bambi cannot make a {family} model of {'; '.join(formulas)!r}"):
            return bmb.Model(bmb.Formula(*formulas), rows, family, priors, link)

    model, priors = made({}), dict[str, Any]()
    places: dict[str, tuple[str, ...]] = {name: (name,) for name in model.marginal_parameters}
    spreads = set()
    for parameter, part in model.conditional_parameters.items():
        for key in (key for key in part.terms if key not in part.offset_terms):
            name = part.terms[key].name + "_sigma" * (key in part.group_specific_terms)
            places[name] = (parameter, key)
            spreads |= {name} if key in part.group_specific_terms else set()
    for name, value in stated.items():
        found = [each for each in places if each.replace(" ", "") == name.replace(" ", "")]
        if not found:
            raise ModelError(f"--prior names {name!r}, and the model has {listing(places, 20)}.")
        prior, (parameter, *key) = _for_bambi(value), places[found[0]]
        if not isinstance(value, Prior) and key:
            raise ModelError(f"{name} takes a prior, not a number. offset() fixes a coefficient.")
        if found[0] in spreads:
            prior = bmb.Prior("Normal", mu=0, sigma=prior)
        if (family, parameter) == ("cumulative", "threshold") and isinstance(value, Prior):
            count = len(model.response_term.levels) - 1
            prior.args |= {"transform": pm.distributions.transforms.ordered}
            prior.args |= {"initval": np.linspace(-1, 1, count)}
        priors[parameter] = priors.get(parameter, {}) | {key[0]: prior} if key else prior
    return made(priors) if priors else model


def _as_fitted(cells: Any, levels: list[Any], reading: ReadOptions) -> Any:
    by_text = {str(level).casefold(): level for level in levels}
    by_text |= dict.fromkeys(word.casefold() for word in missing_words(reading))

    def label(cell: str) -> Any:
        if (text := cell.strip().casefold()) in by_text:
            return by_text[text]
        return number if pd.notna(number := pd.to_numeric(text, errors="coerce")) else cell.strip()

    return cells.astype(object).map(label, na_action="ignore")


def new_rows(fit: Fit, path: str, reading: ReadOptions) -> Any:
    """The columns that a prediction needs, read as those of the fit were."""
    if not isinstance(statement := fit.problem.statement, FormulaStatement):
        raise ModelError("--predict is for a formula. Other fits take --save, and then `predict`.")
    names, fitted = statement.outcomes.needed, statement.built.rows
    known = {n: list(fitted[n].cat.categories) for n in names if hasattr(fitted[n], "cat")}
    # Where the table starts and ends is a fact about the file that was fitted.
    shared = {k: getattr(reading, k) for k in ("missing", "na_is_label", "spelling", "decimal")}
    with open_table(path, ReadOptions(**shared, encoding=reading.encoding), names) as table:
        numbers = [name for name in names if name not in known]
        # A new group may have a word for its name, though the fitted ones have numbers.
        coded = [name for name in known if not isinstance(known[name][0], str)]
        worded = [name for name in coded if not all(map(looks_numeric, table.first_cells(name)))]
        labels = {name: known[name] for name in known if name not in worded}
        scan = table.select(names or None, numbers=numbers, text=worded, known=labels)
        frame = whole_frame(scan)[names]
        for name in worded:
            frame[name] = _as_fitted(frame[name], known[name], reading)
        if not len(complete := frame.dropna()):
            raise DataError(f"{table.name} has no complete row to predict.")
        with scan.locating(complete):
            statement.outcomes.require_predictable(complete)
    return pd.DataFrame(frame).reset_index(drop=True)
