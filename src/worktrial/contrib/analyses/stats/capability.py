"""One scale over many benchmarks, by the method of Epoch AI's capabilities index.

A score is expit(slope * (capability - difficulty)), fitted by least squares.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, stdtrit

from worktrial.stats.arrays import Floats, Ints

_CLIP = 0.001
_PENALTY = 0.1  # Times the mean squared parameter.
_SLOPES = (0.1, 10)
_BORROWED = 5  # A benchmark's noise is its own residuals', with this many average ones.


@dataclass(frozen=True)
class Capabilities:
    capability: Floats
    difficulty: Floats
    slope: Floats
    covariance: Floats | None  # Of the capabilities. None if the fit leaves no residuals.
    freedom: float
    typical_error: float
    converged: bool


class _Problem:
    """The parameters are the capabilities, the difficulties, and every slope but one."""

    def __init__(self, systems: Ints, benchmarks: Ints, scores: Floats, reference: int) -> None:
        self.systems, self.benchmarks, self.reference = systems, benchmarks, reference
        self.scores = np.clip(scores, _CLIP, 1 - _CLIP)
        self.splits = [systems.max() + 1, systems.max() + benchmarks.max() + 2]
        self.size = int(self.splits[1] + benchmarks.max())
        self.ridge = _PENALTY / self.size

    def parts(self, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        capability, difficulty, slope = np.split(parameters, self.splits)
        return capability, difficulty, np.insert(slope, self.reference, 1)

    def predicted(self, parameters: Floats) -> Floats:
        capability, difficulty, slope = self.parts(parameters)
        lead = capability[self.systems] - difficulty[self.benchmarks]
        predicted: Floats = expit(slope[self.benchmarks] * lead)
        return predicted

    def loss(self, parameters: Floats) -> float:
        errors = self.predicted(parameters) - self.scores
        return float(errors @ errors + self.ridge * parameters @ parameters)

    def jacobian(self, parameters: Floats) -> csr_array:
        capability, difficulty, slope = self.parts(parameters)
        predicted, benchmarks = self.predicted(parameters), self.benchmarks
        steepness = predicted * (1 - predicted)
        by_lead = steepness * slope[benchmarks]
        by_slope = steepness * (capability[self.systems] - difficulty[benchmarks])
        slopes = self.splits[1] + benchmarks - (benchmarks >= self.reference)
        values = np.concatenate([by_lead, -by_lead, by_slope * (benchmarks != self.reference)])
        columns = np.concatenate([self.systems, self.splits[0] + benchmarks, slopes])
        rows = np.tile(np.arange(len(benchmarks)), 3)
        return csr_array((values, (rows, columns)), shape=(len(benchmarks), self.size))

    def curvature(self, jacobian: csr_array) -> Floats:
        curvature: Floats = (jacobian.T @ jacobian).toarray() + self.ridge * np.eye(self.size)
        return curvature


def fit_capabilities(
    systems: Ints, benchmarks: Ints, scores: Floats, reference: int
) -> Capabilities:
    """The `reference` benchmark's slope is fixed at 1."""
    problem = _Problem(systems, benchmarks, scores, reference)
    parameters, converged = _minimise(problem)
    errors = problem.predicted(parameters) - problem.scores
    covariance, freedom = _covariance(problem, parameters, errors)
    typical_error = float(np.sqrt(np.mean(errors**2)))
    return Capabilities(*problem.parts(parameters), covariance, freedom, typical_error, converged)


def _minimise(problem: _Problem) -> tuple[Floats, bool]:
    """Levenberg and Marquardt's method, with the slopes kept within bounds."""
    is_slope = np.arange(problem.size) >= problem.splits[1]
    lowest, highest = (
        np.where(is_slope, _SLOPES[0], -np.inf),
        np.where(is_slope, _SLOPES[1], np.inf),
    )
    parameters, damping = is_slope.astype(float), 1.0
    for _ in range(1000):
        jacobian, loss = problem.jacobian(parameters), problem.loss(parameters)
        errors = problem.predicted(parameters) - problem.scores
        descent = -(jacobian.T @ errors) - problem.ridge * parameters
        free = np.where(descent > 0, parameters < highest, parameters > lowest)
        if abs(descent[free]).max() < 1e-7:
            return parameters, True
        curvature = problem.curvature(jacobian)[np.ix_(free, free)]
        trial = parameters.copy()
        trial[free] += np.linalg.solve(curvature + damping * np.eye(free.sum()), descent[free])
        trial = np.clip(trial, lowest, highest)
        if problem.loss(trial) < loss:
            parameters, damping = trial, damping / 3
        else:
            damping *= 4
    return parameters, False


def _covariance(
    problem: _Problem, parameters: Floats, errors: Floats
) -> tuple[Floats | None, float]:
    """By the sandwich formula. Noise differs by benchmark, and is less near a score of 0 or 1."""
    jacobian, benchmarks = problem.jacobian(parameters), problem.benchmarks
    inverse = np.linalg.inv(problem.curvature(jacobian))
    unfitted = 1 - jacobian.multiply(jacobian @ inverse).sum(axis=1)
    if (freedom := float(unfitted.sum())) < 2:
        return None, freedom
    predicted = problem.predicted(parameters)
    shape = predicted * (1 - predicted) + 0.01
    squares = errors**2 / shape
    noise = (np.bincount(benchmarks, squares) + _BORROWED * squares.sum() / freedom) / (
        np.bincount(benchmarks, unfitted) + _BORROWED
    )
    middle = (jacobian.T @ jacobian.multiply((noise[benchmarks] * shape)[:, None])).toarray()
    rows = inverse[: problem.splits[0]]
    return rows @ middle @ rows.T, freedom


def on_scale(
    fit: Capabilities, origin: Floats, unit: Floats, start: float, length: float
) -> tuple[Floats, Floats | None]:
    """The index, and its 95% half-widths, which count the scale's own uncertainty.

    `origin` and `unit` weigh the capabilities: the first sum becomes `start`, the second `length`.
    """
    size = unit @ fit.capability
    position = (fit.capability - origin @ fit.capability) / size
    if fit.covariance is None:
        return start + length * position, None
    gradient = (np.eye(len(origin)) - origin - np.outer(position, unit)) * length / size
    variance = np.maximum(((gradient @ fit.covariance) * gradient).sum(axis=1), 0)
    return start + length * position, stdtrit(fit.freedom, 0.975) * np.sqrt(variance)
