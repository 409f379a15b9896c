"""Quadrature nodes: a randomly shifted Sobol net, drawn through a fitted proposal in the prior's z.

Averages over data need thousands of rough but unbiased integrals, where a run gives one precise integral.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ..arrays import Array
from ..inference.coordinates import Coordinates
from ..inference.proposals import Training
from ..inference.proposals.mixture import Mixture
from ..inference.qmc import Sobol
from ..inference.samples import clipped
from ..priors import Prior

WIDE_SHARE, WIDE_SCALE = 0.05, 2.5  # a defensive component, for the data sets that the fit has not seen
# Clipping hides a narrow peak that only a draw or two have hit. So a draw whose log weight is cut by PEAK_EXCESS
# gets a component of its own, about as wide as the space that PEAK_DRAWS draws fill.
PEAK_EXCESS, PEAK_DRAWS, PEAK_SHARE = 10.0, 4, 0.25


@dataclass(frozen=True, eq=False)
class Net:
    """The draws inside the prior. Those on one lattice site make one node."""

    z: Array
    log_volume: Array
    node: Array  # the index of each draw's node
    log_share: Array  # of that node's mass


@dataclass(frozen=True, eq=False)
class Nodes:
    theta: Array
    log_prior: Array
    log_mass: Array  # Σ mass · f ≈ ∫ π f dθ
    truncated: Array  # so far out that an integral with weight there does not converge
    copies: Array  # how many draws each stands for
    net: Net


@dataclass(frozen=True, eq=False)
class Guide:
    """A fitted mixture, and a wide normal about it."""

    fitted: Mixture
    centre: Array
    root: Array  # of the covariance of the points that it was fitted to

    @classmethod
    def around(cls, z: Array) -> Guide:
        root = np.eye(len(z))
        return cls(Mixture.normal(Coordinates.unbounded(len(z)), z[None], root[None]), z, root)

    @cached_property
    def proposal(self) -> Mixture:
        wide = Mixture.normal(self.fitted.maps.coordinates, self.centre[None], WIDE_SCALE * self.root[None])
        return self.fitted.plus(wide, WIDE_SHARE)

    def nodes(self, prior: Prior, size: int, rng: np.random.Generator) -> Nodes:
        # Each component takes a run of the sequence, which is itself nearly a net.
        choice = (np.arange(size) + rng.random()) / size
        z = self.proposal.sample(np.c_[choice, _sobol(prior.dim, size).fresh(size, rng)])
        z = z[np.isfinite(z[:, 0])]
        theta, log_prior, log_jacobian = prior.forward(z)
        inside = log_prior > -np.inf
        z, theta, log_prior, log_jacobian = (x[inside] for x in (z, theta, log_prior, log_jacobian))
        log_volume = -self.proposal.log_prob(z).astype(float) - np.log(size)
        log_each = log_prior + log_jacobian + log_volume
        first = node = np.arange(len(z))
        log_mass = log_each
        if on_lattice(prior):
            _, first, node = np.unique(theta, axis=0, return_index=True, return_inverse=True)
            node, log_mass = node.ravel(), np.full(len(first), -np.inf)
            np.logaddexp.at(log_mass, node, log_each)
        net = Net(z, log_volume, node, log_each - log_mass[node])
        copies = np.bincount(node)
        truncated = np.bincount(node, prior.truncated(z)) == copies
        return Nodes(theta[first], log_prior[first], log_mass, truncated, copies, net)

    def refit(
        self, net: Net, log_weight: Array, ess: float, grow: bool, rng: np.random.Generator
    ) -> tuple[Guide, float]:
        """A guide that follows these weights of the nodes, with the largest cut down to leave `ess` effective draws.

        Also returns the logarithm of that cut, which is 0 once the net covers the weights.
        """
        log_weight = log_weight[net.node] + net.log_share
        finite = log_weight > -np.inf
        z, log_volume, log_weight = net.z[finite], net.log_volume[finite], log_weight[finite]
        even = clipped(log_weight, max(min(ess, len(z) / 2), 1))
        data = Training.of(z, even - log_volume, log_volume, self.fitted.maps.coordinates, rng)
        centre = data.weight @ data.z
        gaps = (data.z - centre) * np.sqrt(data.weight)[:, None]
        # A little of the old width stays, so that a few heavy points cannot collapse the guide.
        root = np.asarray(np.linalg.qr(np.r_[gaps, self.root.T / (4 * data.ess)], mode="r")).T
        fitted, excess = self.fitted.fit(data, rng, grow), log_weight.max() - even.max()
        if excess > PEAK_EXCESS:
            spacing = (PEAK_DRAWS / len(net.z)) ** (1 / len(centre))
            peak = Mixture.normal(data.coordinates, z[None, log_weight.argmax()], spacing * self.root[None])
            fitted = fitted.plus(peak, PEAK_SHARE)
        return Guide(fitted, centre, root), excess


def on_lattice(prior: Prior) -> bool:
    return all(parameter.kind == "discrete" for parameter in prior.parameters)


@cache
def _sobol(dim: int, size: int) -> Sobol:
    sequence = Sobol(dim, seed=0)
    sequence.points(np.zeros((1, dim), dtype=np.uint32), 0, size)  # made now, so that threads only read it
    return sequence
