"""Random graphs over every operation that the compiler writes out."""

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import i0e

SIZE = 6
UNARY = [
    pt.neg, pt.abs, pt.sqr, pt.exp, pt.expm1, pt.log, pt.log1p, pt.sqrt, pt.sin, pt.cos, pt.tanh,
    pt.arctan, pt.erf, pt.erfc, pt.erfcx, pt.gammaln, pt.gamma, pt.sigmoid, pt.softplus,
    pt.log1mexp, pt.reciprocal, pt.identity, lambda a: a**3, lambda a: a**-1.5, lambda a: a**0.5,
    lambda a: a**-4, i0e, lambda a: pt.gammainc(1.5, abs(a) + 0.1),
    lambda a: pt.gammaincc(1, abs(a) + 0.1), lambda a: pt.log(pt.erfc(a)),
]  # fmt: skip
BINARY = [pt.add, pt.sub, pt.mul, pt.true_div, pt.pow, pt.maximum, pt.minimum, pt.second]
COMPARISONS = [pt.lt, pt.le, pt.gt, pt.ge, pt.eq, pt.neq]
WHOLE_TYPES = ["bool", "int8", "uint8", "int16", "int32", "int64"]


class Graphs:
    """Each method returns a tensor of the given shape, or of one that broadcasts to it."""

    def __init__(self, seed, rows=3):
        self.rng, self.rows = np.random.default_rng(seed), rows
        self.x, self.data = pt.tensor(shape=(SIZE,)), pt.tensor(shape=(2,))

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def shape(self):
        return self.pick([(), (2,), (self.rows,), (self.rows, 2), (2, 2)])

    def indices(self, length, shape):
        return self.rng.integers(-length, length, shape)

    def full(self, make, shape, depth):
        return pt.broadcast_to(make(shape, depth), shape)

    def leaf(self, shape):
        shape = tuple(self.pick([n, n, n, 1]) for n in shape[self.pick([0, 0, 0, 1]) :])
        kind = self.rng.random()
        if kind < 0.7:
            return self.x[self.indices(SIZE, shape)]
        if kind < 0.8:
            return self.data[self.indices(2, shape)]
        return pt.constant(self.rng.choice([0, 0, 1, -1, 2, 0.3, -1.7], shape), dtype="float64")

    def real(self, shape, depth):
        if depth <= 0:
            return self.leaf(shape)
        rng = self.rng

        def a():
            return self.real(shape, depth - self.pick([1, 1, 2]))

        def guarded():  # the branch not taken holds NaN
            value = a()
            return pt.switch(value > 0, self.pick([pt.log, pt.sqrt])(value), a())

        return self.pick(
            [
                *[lambda: self.pick(UNARY)(a())] * 4,
                *[lambda: self.pick(BINARY)(a(), a())] * 4,
                *[lambda: self.moved(self.real, shape, depth - 1)] * 3,
                *[lambda: self.whole(shape, depth - 1).astype("float64") * a()] * 2,
                lambda: self.reduced(self.real, shape, depth - 1, pt.sum, pt.prod, pt.max, pt.min),
                lambda: self.reduced(self.real, shape, depth - 1, pt.special.logsumexp, pt.mean),
                lambda: self.pick([pt.floor, pt.ceil, pt.sign])(a()) + a(),
                lambda: pt.psi(self.data[self.indices(2, shape)] * rng.normal()) * a(),
                lambda: pt.clip(a(), a(), a()),
                lambda: pt.switch(self.pick([self.truth, self.whole])(shape, depth - 1), a(), a()),
                lambda: self.algebra(depth - 1).ravel()[self.indices(2, shape)],
                lambda: self.softmax(shape, depth - 1),
                guarded,
            ]
        )()

    def softmax(self, shape, depth):
        function = self.pick([pt.special.softmax, pt.special.log_softmax])
        return function(self.full(self.real, (*shape, 3), depth), axis=-1)[..., 1]

    def truth(self, shape, depth):
        def a():
            return self.truth(shape, depth - 1)

        def compared(make):
            return self.pick(COMPARISONS)(make(shape, depth - 1), make(shape, depth - 1))

        if depth <= 0:
            return self.leaf(shape) > self.rng.normal()
        return self.pick(
            [
                lambda: self.real(shape, depth - 1) > self.rng.normal(),
                lambda: compared(self.whole),
                lambda: self.pick([pt.isnan, pt.isinf])(self.real(shape, depth - 1)),
                lambda: self.pick([pt.and_, pt.or_, pt.add, pt.mul, pt.maximum])(a(), a()),
                lambda: ~a(),
                lambda: self.moved(self.truth, shape, depth - 1),
                lambda: self.reduced(self.whole, shape, depth - 1, pt.all, pt.any),
            ]
        )()

    def whole(self, shape, depth):
        def a():
            return self.whole(shape, depth - 1)

        if depth <= 0:
            return self.truth(shape, 0)
        return self.pick(
            [
                lambda: self.truth(shape, depth),
                lambda: a().astype(self.pick(WHOLE_TYPES)),
                lambda: (3 * self.leaf(shape)).astype(self.pick(["int8", "int64"])),
                lambda: a() * np.int8(self.pick([100, -3, 7])),
                lambda: self.pick([pt.add, pt.mul, pt.maximum, pt.minimum])(a(), a()),
                lambda: self.pick([pt.neg, pt.abs, pt.sqr])(a() - np.int8(100)),
                lambda: self.moved(self.whole, shape, depth - 1),
                lambda: self.reduced(self.whole, shape, depth - 1, pt.sum, pt.max),
            ]
        )()

    def reduced(self, make, shape, depth, *reductions):
        axis = int(self.rng.integers(len(shape) + 1))
        wider = (*shape[:axis], self.pick([1, 2, 3]), *shape[axis:])
        return self.pick(reductions)(self.full(make, wider, depth), axis=axis)

    def moved(self, make, shape, depth):
        def a(own=shape):
            return self.full(make, own, depth)

        def gathered():
            return a(self.shape()).ravel()[:2].repeat(2)[self.indices(2, shape)]

        if not shape:
            return self.pick([gathered, lambda: pt.stack([a(), a()])[self.pick([0, -1])]])()
        length, rest = shape[0], shape[1:]

        def assigned(where, count):
            target, source = a(), a((count, *rest))
            change = self.pick([pt.set_subtensor, pt.inc_subtensor])
            return change(target[where], source.astype(target.dtype))

        return self.pick(
            [
                gathered,
                lambda: a()[::-1],
                lambda: a()[self.indices(length, length)],
                lambda: a(shape[::-1]).T,
                lambda: a(shape[::-1]).reshape(shape),
                lambda: pt.concatenate([a(), a((1, *rest))])[1:],
                lambda: pt.stack([a(), a()], axis=-1)[..., 1],
                lambda: pt.split(a((length + 1, *rest)), [1, length], n_splits=2)[1],
                lambda: pt.moveaxis(pt.diagonal(a((2, 2, *shape))), -1, 0)[1],
                lambda: (
                    self.pick([pt.cumsum, pt.cumprod])(a(), axis=-1) if make == self.real else a()
                ),
                lambda: assigned(slice(-1, None), 1),
                lambda: assigned(self.indices(length, 3), 3),
            ]
        )()

    def algebra(self, depth):
        n = self.pick([2, 3])
        shape = self.pick([(n, n), (n, n), (2, n, n)])
        # The noise keeps a matrix from being singular, where every answer is rounding error.
        noise = self.rng.normal(size=shape)
        general = self.full(self.real, shape, min(depth, 1)) + noise
        b, lower = self.full(self.real, (n,), depth), self.pick([True, False])
        definite = general @ general.mT + np.eye(n)
        hollow = (general + general.mT) * (1 - np.eye(n))
        matrix = self.pick([general, definite, general + general.mT, hollow])
        triangle = general * (np.tri(n) if lower else np.tri(n).T)
        return self.pick(
            [
                lambda: matrix @ b,
                lambda: pt.linalg.inv(matrix),
                lambda: pt.linalg.det(matrix)[..., None] * b,
                lambda: pt.linalg.solve(matrix, b, b_ndim=1),
                lambda: pt.linalg.solve(hollow, b, b_ndim=1, assume_a="sym", lower=lower),
                lambda: pt.linalg.solve(definite, b, b_ndim=1, assume_a="pos", lower=lower),
                lambda: pt.linalg.cholesky(definite - self.pick([0, 2]) * np.eye(n), lower=lower),
                lambda: pt.linalg.solve_triangular(triangle, b, lower=lower, b_ndim=1),
                lambda: pt.linalg.cho_solve((triangle, lower), b, b_ndim=1),
            ]
        )()
