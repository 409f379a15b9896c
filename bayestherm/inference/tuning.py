"""Every number that steers the default engine, with its reason. None of them can bias a result.

`scripts/benchmark tuning NAME=VALUE` measures what a change is worth.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..evaluation import POSTERIOR


@dataclass(frozen=True)
class Tuning:
    # ---- The search for modes
    usual_precision: float = 0.01
    """The precision that the sizes below are set for. A rougher one searches less."""
    survey_points: int = 2048
    """Draws from the prior. A basin of a thousandth of its mass is hit nine times in ten."""
    most_starts: int = 128
    """The highest points of a sample, among which climbs begin."""
    climb_calls: int = 2500
    """What one round of climbs may spend before only the highest goes on."""
    least_surprise: float = 6.0
    """How many times their scatter a point must stand above its neighbours, to suggest another mode."""
    shell: tuple[float, float] = (4.5, 15.0)
    """Distances from a mode, in its widths, that neither its own draws nor the survey see well."""
    forest: int = 8
    """So many peaks along one axis suggest that there are far more."""
    most_seeded: float = 0.15
    """The most that Laplace approximations of left-out modes add to a proposal. When hot, they overstate their mass."""
    least_mode_share: float = 1e-3
    """A mode with less of an ensemble's mass changes ln Z by less than any error that is quoted."""
    cheap_calls_per_parameter: int = 3700
    cheap_calls: int = 16_000
    """A run within both these limits is trivially cheap, and may widen its range by more than doubles its calls."""
    searched_calls: int = 23_500
    """What a run leaves of these, or of the first of those limits, goes to the search for narrow modes."""
    cheap_work: float = 6e7
    """The fitting and scoring that widening may always take: about a second's."""

    # ---- The ladder
    leeway: float = 3.0
    """The error allowed away from the posterior, in units of the precision."""
    overlap: float = 0.8
    """The Bhattacharyya coefficient of neighbouring rungs, at which one keeps a fifth of the other's sample."""
    most_cooled: int = 16
    """With more parameters a single mode's Laplace fit is a cheaper start than cooling from the prior."""
    patience: int = 6
    """Rounds of fitting and drawing in which a rung must improve, before chains take over."""
    least_efficiency: float = 0.4
    """A proposal that keeps less of its draws tries new axes and more components."""
    training_share: float = 0.3
    """The posterior's proposal is trained on this share of what its final draws would cost."""
    most_mends: int = 3
    """Refits of one rung after its final draws failed, before chains take over."""

    easy_efficiency: float = 0.6
    hard_ess: int = 2500
    """As a proposal falls from this efficiency to none, it is trained on up to so many effective points.

    Fewer would lose, at each rung, the thin arms that hold a few per cent.
    """

    outlying: float = 2.5
    """Standard deviations beyond which the posterior's proposal covers a point more than its mass asks."""

    # ---- The final draws
    least_posterior_draws: int = 2500
    """Quasi-random points settle ln Z with fewer, but not the means, limits and contours that users look at next."""
    least_tail_points: float = 20.0
    """The effective points in the outer end of each coordinate. Weights that grow outwards go on doing so unseen."""
    covolume_draws: int = 8192
    """From the prior, where a study of temperature will want the covolume, whose weights are very uneven there."""

    # ---- The search for gaps in a proposal
    scouts: int = 128
    scout_moves: int = 24
    """The chains that look, and their length."""
    gap_weights: tuple[float, float] = (12.0, 300.0)
    """In units of the mean: the weight at which a point is in a gap, and that beyond which scouts are not drawn on."""
    gap_share: float = 0.1
    """The most that points in gaps count for in a fit."""

    # ---- The maps
    defensive_share: float = 0.6
    """Draws in about this proportion have one coordinate from a Student t, which bounds the weights."""
    most_parents: int = 16
    leading_parents: int = 8
    """Up to the first number of parameters any may bend with any other. Beyond it, only with so many."""
    most_products: int = 66
    most_curved_terms: int = 4
    most_scale_terms: int = 4
    """Limits on the polynomials, whose cost grows with the square of their terms."""
    widest_log_scale: float = 5.0
    largest_log_weight: float = 10.0
    largest_residual: float = 6.0
    """Clips that keep a single point from ruling a fit."""
    familiar_chi2: float = 2.5
    """A term that an earlier fit had needs only this χ², where a new one must beat the best of all by chance."""
    shared_scale_sigmas: float = 4.0
    """The significance at which one parameter is taken to set the scale of many."""
    selected_cost: float = 2.0
    """A term that was chosen among many overfits as much as this many fixed ones."""
    linear_bonus: float = 0.02
    """Nats by which a map that is cut off at the prior's bounds is preferred, since its lost draws cost no calls."""

    # ---- The mixture
    training_points_per_ess: float = 4.0
    most_training_points: int = 4000
    overlap_of_components: float = 2.5
    """How many points a fit uses, and how many components share each. More cost time and add little."""
    most_clipped: float = 0.1
    """The share of points whose weights may be cut down so that a fit does not rest on a few."""
    share_power: float = 0.7
    """A component is drawn from as this power of its mass, so that light ones are seen often enough to improve."""
    most_fitting_steps: int = 3
    """On one set of points. More cost time, and fewer cost calls."""
    good_misfit: float = 0.05
    least_gain: float = 0.005
    """Nats of divergence that are not worth improving on, and that a split must gain."""
    most_components: int = 96
    most_grown: int = 6
    least_component_points: float = 0.3
    cut_sharpness: float = 3.0
    """Limits on the components, on those split at once, on the lightest kept, and on the first guess at a split."""

    # ---- Ridges that a proposal has lost
    intricate: int = 8
    """The fitted components from which a poor proposal is checked against points all over the ridges."""
    ridge_points: int = 64
    ridge_steps: int = 25
    """Those points, and the steps of the climb to each."""
    patch_mass: float = 0.004
    patch_width: float = 1.3
    """Of the normal that is added at one that it misses, the latter in units of the local widths."""

    # ---- The chains
    memory: float = 0.3
    """Chains have moved enough when their correlation with where they began is below this."""
    most_moves: int = 100
    """The most moves that they get for it at each rung."""
    particles: int = 512
    """The chains at a rung without gradients. Fewer would lose the light parts of an ensemble on the way."""
    bridge_spacing: float = 1.5
    """The standard deviation of the log weights between neighbouring states of a bridge."""

    # ---- With gradients
    hamiltonian_chains: int = 32
    """Few chains waste little on warming up."""
    most_leapfrogs: int = 16
    most_leading: int = 4
    most_rank: int = 256
    """Limits on a trajectory, on the parameters that others depend on, and on the directions that are stretched."""
    least_tie: float = 0.04
    """A parameter's spread times its gradient's is 1 if it is independent. A leader's has this much more per √d."""

    def least_ess(self, dim: int) -> int:
        """The effective points that carry a mean and a covariance."""
        return 20 + 4 * dim

    def least_component_ess(self, dim: int) -> int:
        return 3 * self.least_ess(dim) // 4

    def tolerance(self, precision: float, exponents: Array) -> float:
        """The error allowed on an ensemble's ln Z."""
        return precision * (1 if np.array_equal(exponents, POSTERIOR) else self.leeway)

    def effort(self, precision: float) -> float:
        """The share of the usual search that goes with a precision."""
        return min(self.usual_precision / precision, 1.0) ** 0.7


TUNING = Tuning()
