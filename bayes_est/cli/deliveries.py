"""What `fit` and `report` give beside the estimates: predictions, and a file of draws."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bayes_est.cli.reading import note
from bayes_est.errors import DataError
from bayes_est.tables.options import ReadOptions

if TYPE_CHECKING:
    from bayes_est.api.fit import Fit
    from bayes_est.reporting.analysis import Analysis

Predict = Annotated[
    str | None, typer.Option(metavar="FILE", help="Of a formula: new rows to predict.")
]
Draws = Annotated[
    Path | None, typer.Option(help="Write posterior draws here, as netCDF for ArviZ.")
]


@dataclass
class Deliveries:
    predict: Predict = None
    draws: Draws = None

    def inputs(self, *others: str | None) -> list[str]:
        return [each for each in (*others, self.predict) if each]

    def require_writable(self, inputs: list[str], other_output: Path | None) -> None:
        from bayes_est.storage.output import writable

        if self.draws is not None:
            self.draws = writable(self.draws, inputs)
            if other_output is not None and other_output.resolve() == self.draws.resolve():
                raise DataError(f"Cannot write {self.draws}: two outputs have that name.")

    def words(self) -> list[str]:
        return ["--predict", Path(self.predict).name] if self.predict else []

    def new_rows(self, fit: "Fit", reading: ReadOptions) -> Any:
        if self.predict is None:
            return None
        from bayes_est.cli.formula import new_rows

        return new_rows(fit, self.predict, reading)

    def write_draws(self, analysis: "Analysis") -> None:
        from bayes_est.storage.output import replacing

        if self.draws is None:
            return
        whole = analysis.whole
        if analysis.problem is whole and analysis.reference is None:
            tree = whole.tree(analysis.run)  # with its chains and their diagnostics
        else:
            own = (
                analysis.posterior if analysis.problem is whole else whole.posterior(analysis.seed)
            )
            tree = own.draws(seed=analysis.seed)
        tree["posterior"].attrs["verdict"] = analysis.check.verdict
        with replacing(self.draws) as temporary:
            tree.to_netcdf(temporary, engine="h5netcdf")
        note(f"Wrote the draws to {self.draws}.")
