"""The evidence by the trapezoid rule on PyMC's density. The closed form only places the grid."""

import numpy as np
from scipy import special

NODES = {1: 201, 2: 101, 3: 61, 5: 19}
REACH = {1: 5.0, 2: 4.5, 3: 4.0, 5: 2.9}


def _interval(lower, upper):
    """To free coordinates; and back, with the log Jacobian."""
    if np.isfinite(lower) and np.isfinite(upper):
        span = upper - lower
        return lambda x: special.logit((x - lower) / span), lambda z: (
            lower + span * special.expit(z),
            (np.log(span) + special.log_expit(z) + special.log_expit(-z)).sum(axis=-1),
        )
    if np.isfinite(lower):
        return lambda x: np.log(x - lower), lambda z: (lower + np.exp(z), z.sum(axis=-1))
    return lambda x: x, lambda z: (z, 0)


def _shares(z):
    logs = special.log_softmax(np.c_[z, np.zeros(len(z))], axis=-1)
    return np.exp(logs), logs.sum(axis=-1)


def _of_matrix(flat):
    a, b, _, c = flat.T
    return np.c_[np.log(a), b / a, np.log(c - b**2 / a)]


def _matrix(z):
    a, slope, rest = np.exp(z[:, 0]), z[:, 1], np.exp(z[:, 2])
    return np.c_[a, a * slope, a * slope, rest + a * slope**2], 2 * z[:, 0] + z[:, 2]


def _coordinates(fit, form):
    match fit.estimator.parameter(form).domain.constraint:
        case "simplex":
            return lambda p: np.log(p[:, :-1] / p[:, -1:]), _shares
        case "covariance":
            return _of_matrix, _matrix
    return _interval(*(np.ravel(fit.exact()[form].ppf(q))[0] for q in (0, 1)))


def evidence_by_quadrature(fit):
    """The log evidence, and how far it moves on a grid of about two thirds as many nodes."""
    draws = fit.exact().blocks[0].posterior.draw(np.random.default_rng(0), (2000,))
    maps = {form: _coordinates(fit, form) for form in draws}
    free = [maps[form][0](value.reshape(2000, -1)) for form, value in draws.items()]
    cuts, free = np.cumsum([part.shape[1] for part in free]), np.hstack(free)
    size, frame = cuts[-1], np.linalg.cholesky(np.atleast_2d(np.cov(free.T)))

    def integral(nodes):
        steps, step = np.linspace(-REACH[size], REACH[size], nodes, retstep=True)
        grid = np.stack(np.meshgrid(*[steps] * size), axis=-1).reshape(-1, size)
        z = free.mean(axis=0) + np.sinh(grid) @ frame.T
        logs = np.log(step * np.cosh(grid)).sum(axis=-1) + np.log(np.diag(frame)).sum()
        values = {}
        for form, part in zip(draws, np.split(z, cuts[:-1], axis=1), strict=True):
            value, jacobian = maps[form][1](part)
            values[form], logs = value.reshape(-1, *draws[form].shape[1:]), logs + jacobian
        logs = logs + np.sum(fit.problem.target.terms(values, (len(z),)), axis=0)
        return special.logsumexp(logs[np.isfinite(logs)])

    fine, coarse = integral(NODES[size]), integral(NODES[size] * 2 // 3 | 1)
    return fine, abs(fine - coarse)
