"""Bayesian logistic regression with effects shared by all topics and effects of each topic.

The posterior is the nearest normal distribution (variational inference); its mode alone would understate how
sure the labels are. Topics meet only through the shared effects, so the work grows in step with their number.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import expit

from judge.estimation.frame import Floats, Integers

_MOST_STEPS = 40
_REVISIONS = 8
_TOLERANCE = 0.05
_LONGEST_STEP = 3.0
_PRIOR_STRENGTH = 2.0
"""How many well-measured effects a prior variance counts for, when labels revise it."""


@dataclass(frozen=True)
class Design:
    """Labelled pairs by binary outcomes (by effects). Pairs are sorted by topic."""

    shared: Floats
    local: Floats
    topic_of: Integers
    outcomes: Floats
    observed: Floats

    def logits(self, shared: Floats, local: Floats) -> Floats:
        return self.shared @ shared + np.einsum("ngk,nk->ng", self.local, local[self.topic_of])


@dataclass(frozen=True)
class Prior:
    """Effects are normal around 0. Those of one group share a variance, which the labels revise."""

    deviations: Floats
    shared_groups: Integers
    local_groups: Integers


@dataclass(frozen=True)
class Posterior:
    """Given that the shared effects are off by e, a topic's are normal around `local - coupling @ e`."""

    shared: Floats
    shared_covariance: Floats
    local: Floats
    local_covariance: Floats
    coupling: Floats

    def logit_covariance(self, design: Design) -> Floats:
        reduced, own = design.shared.copy(), np.empty(design.local.shape)
        starts = np.searchsorted(design.topic_of, np.arange(len(self.local) + 1)).tolist()
        for topic, (start, end) in enumerate(pairwise(starts)):
            reduced[start:end] -= design.local[start:end] @ self.coupling[topic]
            own[start:end] = design.local[start:end] @ self.local_covariance[topic]
        spread = (reduced.reshape(-1, len(self.shared)) @ self.shared_covariance).reshape(reduced.shape)
        return spread @ reduced.mT + own @ design.local.mT


def fit(design: Design, prior: Prior, topics: int) -> tuple[Posterior, Floats]:
    """The posterior, and the revised variance of each group of effects."""
    p, k = len(prior.shared_groups), len(prior.local_groups)
    shapes: tuple[tuple[int, ...], ...] = ((p,), (p, p), (topics, k), (topics, k, k), (topics, k, p))
    posterior, variances = Posterior(*(np.zeros(shape) for shape in shapes)), prior.deviations**2
    for step in range(_MOST_STEPS):
        posterior, change = _newton_step(
            design, posterior, variances[prior.shared_groups], variances[prior.local_groups]
        )
        if 1 <= step <= _REVISIONS:
            variances = _revised_variances(posterior, prior, variances)
        elif step and change < _TOLERANCE:
            break
    return posterior, variances


def flattening(variance: Floats) -> Floats:
    """Normal noise on a logit acts on the mean chance like this factor (the probit approximation)."""
    return 1 / np.sqrt(1 + np.pi * variance / 8)


def _mean_chance(logits: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """The logistic function's mean and mean slope over normal logits."""
    factor = flattening(np.einsum("ngg->ng", covariance))
    chance = expit(factor * logits)
    return chance, (factor * chance * (1 - chance)).clip(1e-12)


def _newton_step(
    design: Design, at: Posterior, shared_variance: Floats, local_variance: Floats
) -> tuple[Posterior, float]:
    chance, slope = _mean_chance(design.logits(at.shared, at.local), at.logit_covariance(design))
    p, (topics, k) = len(at.shared), at.local.shape
    seen = design.observed > 0
    x, z, weight, residual = (
        design.shared[seen],
        design.local[seen],
        slope[seen],
        (design.outcomes - chance)[seen],
    )
    starts = np.searchsorted(design.topic_of[np.nonzero(seen)[0]], np.arange(topics + 1))
    weighted = np.column_stack([x * weight[:, None], z * weight[:, None], residual])
    blocks = np.stack([z[start:end].T @ weighted[start:end] for start, end in pairwise(starts)])

    cross, local_gradient = blocks[:, :, :p], blocks[:, :, -1] - at.local / local_variance
    local_covariance = np.linalg.inv(blocks[:, :, p:-1] + np.diag(1 / local_variance))
    coupling = local_covariance @ cross
    flat_coupling = coupling.reshape(topics * k, p)
    precision = x.T @ weighted[:, :p] + np.diag(1 / shared_variance)
    shared_covariance = np.linalg.inv(precision - cross.reshape(topics * k, p).T @ flat_coupling)
    gradient = x.T @ residual - at.shared / shared_variance - flat_coupling.T @ local_gradient.ravel()
    shared_step = shared_covariance @ gradient
    local_step = np.einsum("tij,tj->ti", local_covariance, local_gradient) - coupling @ shared_step

    # A full step can overshoot where the labels are separable.
    change = float(np.abs(design.logits(shared_step, local_step)[seen]).max())
    size = _LONGEST_STEP / max(change, _LONGEST_STEP)
    shared, local = at.shared + size * shared_step, at.local + size * local_step
    return Posterior(shared, shared_covariance, local, local_covariance, coupling), change


def _revised_variances(posterior: Posterior, prior: Prior, variances: Floats) -> Floats:
    """MacKay's update: the effects' squares over the number of them that the labels determine."""
    through_shared = ((posterior.coupling @ posterior.shared_covariance) * posterior.coupling).sum(axis=2)
    local_doubt = np.einsum("tkk->tk", posterior.local_covariance) + through_shared
    groups = np.concatenate([prior.shared_groups, np.tile(prior.local_groups, len(posterior.local))])
    effects = np.concatenate([posterior.shared, posterior.local.ravel()])
    doubt = np.concatenate([np.diag(posterior.shared_covariance), local_doubt.ravel()])
    squares = np.bincount(groups, effects**2, len(variances))
    determined = np.bincount(groups, 1 - doubt / variances[groups], len(variances))
    return (squares + _PRIOR_STRENGTH * prior.deviations**2) / (determined + _PRIOR_STRENGTH)


def held_out_chances(design: Design, posterior: Posterior) -> Floats:
    """Each outcome's chance had the pair's own label been left out, by undoing its part in the last step."""
    logits, covariance = design.logits(posterior.shared, posterior.local), posterior.logit_covariance(design)
    chance, slope = _mean_chance(logits, covariance)
    widened = np.linalg.solve(
        np.eye(logits.shape[1]) - covariance * (design.observed * slope)[:, None], covariance
    )
    pull = np.einsum("ngh,nh->ng", widened, design.observed * (design.outcomes - chance))
    return _mean_chance(logits - pull, widened)[0]
