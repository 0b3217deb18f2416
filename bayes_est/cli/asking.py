"""The options that put a question to a fit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bayes_est.base.text import label_text
from bayes_est.errors import ModelError

if TYPE_CHECKING:
    from bayes_est.api.fit import Fit
    from bayes_est.reporting.question import Question

Better = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[NAME=]higher|lower",
        help="Which way is better. Adds each group's chance of being best, and its expected loss.",
    ),
]
Control = Annotated[
    str | None,
    typer.Option(
        metavar="GROUP",
        help="Adds each group's lift over this one. With several --by, a label of the first "
        "compares within each combination of the others.",
    ),
]
Null = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="Gives the Bayes factor against it.")
]
Rope = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=LOW,HIGH",
        help="Gives the probability of this region; with --control, for the differences from it.",
    ),
]
Hdi = Annotated[bool, typer.Option("--hdi", help="Adds 95% highest-density intervals.")]


@dataclass
class Asking:
    better: Better = None
    control: Control = None
    null: Null = None
    rope: Rope = None
    hdi: Hdi = False

    def words(self) -> list[str]:
        """As they are typed."""
        lists = {"better": self.better, "null": self.null, "rope": self.rope}
        words = [f"--{name}={each}" for name, given in lists.items() for each in given or ()]
        return (
            words
            + [f"--control={self.control}"] * (self.control is not None)
            + ["--hdi"] * self.hdi
        )

    def question(self, fit: "Fit") -> "Question":
        """Checked against the fit."""
        from bayes_est.reporting.question import Question, groups_of

        statement, given = fit.problem.statement, self.better or []
        plain = len(given) == 1 and "=" not in given[0]
        better = given[0] if plain else _named("--better", given, "NAME=higher") or None
        null = {k: _numbers(v, 1, "--null")[0] for k, v in _named("--null", self.null).items()}
        rope = {
            name: _numbers(text, 2, "--rope")
            for name, text in _named("--rope", self.rope, "NAME=LOW,HIGH").items()
        }
        control: Any = self.control
        Question(better).check(statement)
        for name in list(Question(better).directions(statement))[: control is not None]:
            control = _label(control, groups_of(statement, name))
        question = Question(better, control, null or None, rope or None, self.hdi)
        question.check(statement)
        return question


def _named(option: str, given: list[str] | None, form: str = "NAME=VALUE") -> dict[str, str]:
    named = {}
    for text in given or ():
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not name or name in named:
            raise ModelError(f"{option} takes {form}, once for each name, not {text!r}.")
        named[name] = value
    return named


def _numbers(text: str, count: int, option: str) -> Any:
    try:
        if len(numbers := tuple(map(float, text.split(",")))) == count:
            return numbers
    except ValueError:
        pass
    expected = "one number" if count == 1 else "two numbers with a comma between them"
    raise ModelError(f"After the name, {option} takes {expected}, not {text!r}.")


def _label(text: str, groups: Any) -> Any:
    """The group, or else the label of the first column, that is written so."""
    labels = [*groups, *dict.fromkeys(group[0] for group in groups if isinstance(group, tuple))]
    for plain in (str, lambda written: written.replace(", ", ",").strip().casefold()):
        if len(found := [each for each in labels if plain(label_text(each)) == plain(text)]) == 1:
            return found[0]
    return text
