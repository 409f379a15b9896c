"""Evidences from gradients: ours, NumPyro's NUTS with bridge sampling, and blackjax's tempered SMC.

EXTRAS=test,jax-peers scripts/benchmark gradient_peers
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import click
import numpy as np
from scipy import special, stats

import bayestherm as bt
from bayestherm.arrays import Array
from bayestherm.run.display import Table

from ._problem import LOG_2PI
from ._timing import timed, verdict
from .real_problems import PROBLEMS, load, pine_counts, signed_design

PRECISION = 0.03
SHARE = 0.25  # of a peer's gradients, which is the most that we may take
CHAINS, WARM_UP, DRAWS = 4, 1000, 1000
PARTICLES, TARGET_ESS, MOVES, LEAPFROGS, ACCEPTANCE = 1000, 0.8, 5, 10, 0.7

Result = tuple[float, int]  # ln Z, and the gradients that it took, warm-up included


@dataclass(frozen=True)
class Target:
    """A problem in JAX, with normal priors of these `widths`. Those of the `positive` axes are half-normal.

    The peers move in x, which is ln θ on the positive axes and θ on the others.
    """

    of_theta: Callable[[Any], Any]
    widths: Array
    positive: Array

    def theta(self, x: Any) -> Any:
        import jax.numpy as jnp

        return jnp.where(self.positive, jnp.exp(x * self.positive), x)

    def log_l(self, x: Any) -> Any:
        return self.of_theta(self.theta(x))

    def log_prior(self, x: Any) -> Any:
        normal = -((self.theta(x) / self.widths) ** 2 + LOG_2PI) / 2 - np.log(self.widths)
        return (normal + self.positive * (x + np.log(2))).sum()

    def log_density(self, x: Any) -> Any:
        return self.log_l(x) + self.log_prior(x)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        theta = self.widths * rng.normal(size=(size, len(self.widths)))
        return np.where(self.positive, np.log(np.abs(theta)), theta)


def sonar() -> Target:
    import jax

    design = signed_design("sonar")
    return Target(lambda b: jax.nn.log_sigmoid(b @ design).sum(), np.ones(61), np.zeros(61, dtype=bool))


def radon() -> Target:
    import jax

    data = load("radon_mn")

    def log_l(t: Any) -> Any:
        mean = t[0] + t[1] * data["floor_measure"] + t[2] * t[4:][data["county_idx"] - 1]
        return jax.scipy.stats.norm.logpdf(data["log_radon"], mean, t[3]).sum()

    return Target(log_l, np.r_[10.0, 10.0, np.ones(87)], np.isin(np.arange(89), [2, 3]))


def pines32() -> Target:
    import jax.numpy as jnp

    counts, root = pine_counts(32)

    def log_l(z: Any) -> Any:
        field = np.log(126) - 0.955 + jnp.dot(root, z)
        return (field * counts - jnp.exp(field) / len(counts)).sum()

    return Target(log_l, np.ones(len(counts)), np.zeros(len(counts), dtype=bool))


TARGETS = {"sonar": sonar, "radon": radon, "pines32": pines32}


def nuts_and_bridge(target: Target, seed: int) -> Result:
    """The first half of each chain fits a normal, and the second is bridged to it (Meng and Wong 1996)."""
    import jax
    from numpyro.infer import MCMC, NUTS

    rng, kernel = np.random.default_rng(seed), NUTS(potential_fn=lambda x: -target.log_density(x))
    counts = {"num_warmup": WARM_UP, "num_samples": DRAWS, "num_chains": CHAINS}
    chains = MCMC(kernel, **counts, chain_method="sequential", progress_bar=False)
    start, fields = rng.uniform(-2, 2, (CHAINS, len(target.widths))), ("num_steps",)
    chains.warmup(jax.random.key(seed), init_params=start, extra_fields=fields, collect_warmup=True)
    gradients = chains.get_extra_fields()["num_steps"].sum()
    chains.run(chains.post_warmup_state.rng_key, extra_fields=fields)
    gradients += chains.get_extra_fields()["num_steps"].sum()

    first, second = (np.vstack(half) for half in np.split(np.asarray(chains.get_samples(True)), 2, axis=1))
    normal, density = stats.multivariate_normal(first.mean(0), np.cov(first.T)), jax.vmap(target.log_density)
    own, proposed = (np.asarray(density(x)) - normal.logpdf(x) for x in (second, normal.rvs(len(second), rng)))
    log_z = np.median(own)
    for _ in range(1000):
        log_z += special.logsumexp(special.log_expit(proposed - log_z)) - special.logsumexp(
            special.log_expit(log_z - own)
        )
    return float(log_z), int(gradients)


def tempered_smc(target: Target, seed: int) -> Result:
    """Hamiltonian moves, with the particles' variances as the metric and a step that follows the acceptance."""
    import blackjax
    import jax
    from blackjax.smc import extend_params, resampling

    def algorithm(step_size: Any, variances: Any) -> Any:
        moves = {"step_size": step_size, "inverse_mass_matrix": variances, "num_integration_steps": LEAPFROGS}
        return blackjax.adaptive_tempered_smc(
            target.log_prior,
            target.log_l,
            blackjax.hmc.build_kernel(),
            blackjax.hmc.init,
            extend_params(moves),
            resampling.systematic,
            TARGET_ESS,
            num_mcmc_steps=MOVES,
        )

    @jax.jit
    def advance(key: Any, state: Any, step_size: Any) -> Any:
        return algorithm(step_size, state.particles.var(0)).step(key, state)

    step_size, log_z, rungs = 0.5 / len(target.widths) ** 0.25, 0.0, 0
    state = algorithm(step_size, target.widths).init(target.draw(PARTICLES, np.random.default_rng(seed)))
    while state.tempering_param < 1:
        state, info = advance(jax.random.fold_in(jax.random.key(seed), rungs), state, step_size)
        step_size *= np.exp(float(info.update_info.acceptance_rate.mean()) - ACCEPTANCE)
        log_z, rungs = log_z + float(info.log_likelihood_increment), rungs + 1
    return log_z, rungs * PARTICLES * (MOVES * LEAPFROGS + 1)


def ours(model: bt.Model, seed: int) -> Result:
    """Every call counts, with a gradient or without."""
    run = bt.sample(model, seed=seed, precision=PRECISION)
    return float(run.at().log_z.value), run.calls


def compare(name: str, seeds: int) -> Table:
    problem, target = PROBLEMS[name], TARGETS[name]()
    model, x = problem.model(gradient=True), target.draw(1, np.random.default_rng(0))[0]
    theta = np.asarray(target.theta(x))[None]
    expected = model.log_l(theta) + model.prior.log_density(theta) + x[target.positive].sum()
    np.testing.assert_allclose(target.log_density(x), expected[0], rtol=1e-9, err_msg="Not the same problem.")

    samplers = {"bayestherm": (ours, model), "NUTS and bridge": (nuts_and_bridge, target)}
    samplers["tempered SMC"] = tempered_smc, target
    rows, figures = [], []
    for label, (sampler, given) in samplers.items():
        results, seconds = zip(*(timed(sampler, given, seed) for seed in range(seeds)), strict=True)
        log_z, gradients = np.transpose(results)
        count, error = gradients.mean(), np.sqrt(np.mean((log_z - problem.log_z) ** 2))
        figures.append((count, error))
        met = "" if sampler is ours else verdict(figures[0][0] <= SHARE * count and figures[0][1] <= error)
        rows.append([label, f"{count:,.0f}", f"{error:.3f}", f"{np.mean(seconds):.1f}", met])
    header = ["", "gradients", "rms miss", "CPU s", "a quarter of these, for no larger miss"]
    return Table(header, rows, f"{name}: {model.prior.dim:,} parameters, {seeds} seeds")


@click.command()
@click.argument("problems", nargs=-1, type=click.Choice(list(TARGETS)))
@click.option("--seeds", type=click.IntRange(min=1), default=5, show_default=True)
def main(problems: tuple[str, ...], seeds: int) -> None:
    """Gradients and true error beside NumPyro and blackjax, by default on sonar and radon."""
    if not (find_spec("numpyro") and find_spec("blackjax")):
        raise click.ClickException("Install the peers by running this with EXTRAS=test,jax-peers.")
    import jax

    jax.config.update("jax_enable_x64", True)
    for name in problems or ("sonar", "radon"):
        click.echo(f"{compare(name, seeds)}\n")
