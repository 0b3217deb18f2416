"""Normal coefficients and effects in a linear normal mean, integrated out exactly.

A residual is a sum of known columns, each times a multiplier and an unknown. The columns'
cross-products are the sufficient statistics, and every entry of the precision is a fixed
combination of products of two multipliers over a variance. So an evaluation reads no row.
"""

from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from bayes_est.base.arrays import LOG_2PI, Array, Tensor, Values
from bayes_est.base.threads import in_threads, one_blas_thread
from bayes_est.integrate.arrow import Arrow, Factor
from bayes_est.integrate.bilinear import Bilinear
from bayes_est.integrate.normals import Normals, Numbering
from bayes_est.integrate.ordering import MOST_WORK
from bayes_est.integrate.precision import Precision, suited
from bayes_est.integrate.residuals import Residuals, least_squares
from bayes_est.recognise.kinds import KINDS, arguments, op_name
from bayes_est.recognise.pieces import Mismatch

_MOST_PRODUCTS, _MOST_CELLS = 200_000, 30_000_000
_WORTH_THREADS = 2e-3  # seconds for an evaluation


class Gaussian(Normals):
    slowest = 0.012  # a step of NUTS reads the rows once, and factors nothing

    def __init__(self, links: Bilinear, observed: list[Tensor], sums: list[Tensor]) -> None:
        trace, self.terms = links.trace, list(observed)
        rows = [
            [each.as_rows(trace.shape(rv)) for each in (links(mean), links.whole(sd))]
            for rv, (mean, sd) in zip(observed, map(arguments, observed), strict=True)
        ]
        own = {
            rv: links(rv).as_rows(trace.shape(rv)) for rv in trace.unknown if rv in links.normals
        }
        numbering = Numbering(links, [*own.values(), *(link for pair in rows for link in pair)])
        self.unknowns, self.inputs = numbering.normals, numbering.multipliers()
        self._members = {rv.name: each for rv, each in numbering.members.items()}
        self._outputs = {rv.name: (trace.shape(rv), numbering.parts(own[rv])) for rv in own}
        self._outputs |= {
            v.name: (trace.shape(v), numbering.parts(links(v).as_rows(trace.shape(v))))
            for v in sums
        }
        residuals = [
            Residuals.of(
                trace.known[rv].ravel(), KINDS[op_name(rv)].logged, *map(numbering.parts, pair)
            )
            for rv, pair in zip(observed, rows, strict=True)
        ]
        if sum(r.products for r in residuals) > _MOST_PRODUCTS:  # before they fill the memory
            raise Mismatch("their precision is too large and dense")
        count, constant = numbering.count, numbering.constant
        self._origin, self._levels = least_squares(residuals, count, constant)
        self._rows = np.sum(
            [np.bincount(np.broadcast_to(r.sd, r.rows), None, count) for r in residuals], axis=0
        )
        each = [r.shifted(self._origin, self._levels) for r in residuals]
        found = [r.cross_products(2 * count, constant + 1) for r in each]
        self._arrange(
            numbering, *(np.concatenate(part, axis=-1) for part in zip(*found, strict=True))
        )
        self._largest = max(each, key=lambda r: r.rows)
        flat = sum(len(v) for rv, v in numbering.members.items() if op_name(rv) == "FlatRV")
        self._log_constant = sum(r.log_constant for r in residuals) + flat * LOG_2PI / 2

    def _arrange(self, numbering: Numbering, values: Array, first: Array, second: Array) -> None:
        """From the cross-products to the matrix that takes products of multipliers to M."""
        size, i, j = numbering.constant + 1, first[2], second[2]
        coupled = sparse.coo_array((np.ones(len(i)), (i, j)), (size, size))
        self._arrow = arrow = Arrow(coupled, list(numbering.members.values()))
        kept = (arrow.group[i] >= 0) | ((arrow.group[j] < 0) & (i >= j))
        sizes = (2 * numbering.count,) * 3
        pairs = first[0], np.minimum(first[1], second[1]), np.maximum(first[1], second[1])
        products, which = np.unique(np.ravel_multi_index(pairs, sizes)[kept], return_inverse=True)
        large = len(products) > _MOST_PRODUCTS or arrow.size > _MOST_CELLS
        if large or arrow.border.corner.work > MOST_WORK / 3:
            raise Mismatch("their precision is too large and dense")
        self._products = np.unravel_index(products, sizes)
        self._gather = [
            suited(sparse.csr_array((np.ones(len(k)), (np.arange(len(k)), k)), (len(k), sizes[0])))
            for k in self._products
        ]
        proper = [v for rv, v in numbering.members.items() if op_name(rv) != "FlatRV"]
        v = np.concatenate([np.empty(0, int), *proper])
        one, origin = np.full(len(v), numbering.constant), self._origin[v]
        prior = np.r_[np.ones(len(v) + len(arrow.padding)), origin, origin @ origin]
        places = (
            arrow.place(i[kept], j[kept]),
            arrow.place(v, v),
            arrow.padding,
            arrow.place(v, one),
        )
        where = np.r_[which, np.full(len(prior), len(products))], np.r_[*places, arrow.size - 1]
        shape = len(products) + 1, arrow.size
        self._whole = Precision(arrow, sparse.csr_array((np.r_[values[kept], prior], where), shape))
        self._condensed = self._whole.condensed()
        self.cells, self.drawn_cells = self._condensed.cells, self._whole.cells
        self.seconds = self._condensed.seconds

    def likely(self) -> Array:
        return self._largest.by_moments(self._levels)

    def _multiplied(self, inputs: Array) -> list[Array]:
        """The three factors of each product."""
        both = np.hstack([inputs, inputs - self._levels])
        return [both[:, k] for k in self._products]

    def _factor(self, inputs: Array) -> Factor:
        sd, first, second = self._multiplied(inputs)
        return self._whole.factor(first * second / sd**2)

    def log_value(self, inputs: Array, slopes: bool) -> tuple[Array, Array]:
        (sd, first, second), spreads = self._multiplied(inputs), self._rows > 0
        factor = self._condensed.factor(first * second / sd**2)
        value = self._log_constant - factor.log_root - factor.least / 2
        value -= np.log(inputs[:, spreads]) @ self._rows[spreads]
        gradient = np.zeros_like(inputs)
        if slopes:
            each = self._condensed.slopes(factor) / sd**2
            by_factor = (-2 * each * first * second / sd, each * second, each * first)
            both: Any = sum(s @ gather for s, gather in zip(by_factor, self._gather, strict=True))
            gradient += both.reshape(len(inputs), 2, -1).sum(axis=1)
            gradient[:, spreads] -= self._rows[spreads] / inputs[:, spreads]
        return value, gradient

    def log_values(self, parts: list[Array], slopes: bool) -> list[tuple[Array, Array]]:
        if self.seconds < _WORTH_THREADS:
            return super().log_values(parts, slopes)
        with one_blas_thread():
            return in_threads(partial(self.log_value, slopes=slopes), parts)

    def _named(self, inputs: Array, v: Array) -> Values:
        v, found = v + self._origin, {}
        for name, (shape, parts) in self._outputs.items():
            total = np.zeros((len(v), int(np.prod(shape))))
            for part in parts:
                total += part.coefficient * inputs[:, part.multiplier] * v[:, part.unknown]
            found[name] = total.reshape(-1, *shape)
        return found

    def _log_volume(self, inputs: Array) -> Array:
        """Each unknown has a part of its own v, and others of v's that come before it."""
        total = np.zeros(len(inputs))
        for name, members in self._members.items():
            parts = self._outputs[name][1]
            own = (p.coefficient * inputs[:, p.multiplier] * (p.unknown == members) for p in parts)
            total += np.log(abs(reduce(np.add, own))).sum(axis=1)
        return total

    def _moments(self, inputs: Array) -> Values:
        """Means and sds, (2, rows, ...), of the unknowns that do not span two groups."""
        factor = self._factor(inputs)
        means, covariance = self._named(inputs, factor.solved()[0]), factor.moments(centred=True)
        found = {}
        for name, (shape, (_, *parts)) in self._outputs.items():
            variance = np.zeros((len(inputs), int(np.prod(shape))))
            loads = [part.coefficient * inputs[:, part.multiplier] for part in parts]
            for a, b in np.ndindex(len(parts), len(parts)):
                places = self._arrow.place(*np.broadcast_arrays(parts[a].unknown, parts[b].unknown))
                if (places < 0).any():
                    break
                variance += loads[a] * loads[b] * covariance[:, places]
            else:
                found[name] = np.stack([means[name], np.sqrt(variance).reshape(-1, *shape)])
        return found
