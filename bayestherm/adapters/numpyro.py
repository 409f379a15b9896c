"""A model from a NumPyro function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from ..errors import extra
from ..model import Model
from .program import Program, model_of
from .sites import REWRITE, Site, Values

Trace = Callable[[Values], Mapping[str, Any]]
STEPS = "Sample each step's noise instead, as LocScaleReparam(0) does."

# For each of NumPyro's classes, the family of a `Site` and its arguments.
FAMILIES: dict[str, tuple[str, Callable[[Any], Sequence[Any]]]] = {
    "Normal": ("norm", lambda d: (d.loc, d.scale)),
    "HalfNormal": ("halfnorm", lambda d: (0, d.scale)),
    "Cauchy": ("cauchy", lambda d: (d.loc, d.scale)),
    "HalfCauchy": ("halfcauchy", lambda d: (0, d.scale)),
    "StudentT": ("t", lambda d: (d.df, d.loc, d.scale)),
    "Laplace": ("laplace", lambda d: (d.loc, d.scale)),
    "Logistic": ("logistic", lambda d: (d.loc, d.scale)),
    "Gumbel": ("gumbel_r", lambda d: (d.loc, d.scale)),
    "Uniform": ("uniform", lambda d: (d.low, d.high - d.low)),
    "LogUniform": ("loguniform", lambda d: (d.low, d.high)),
    "LogNormal": ("lognorm", lambda d: (d.scale, 0, np.e**d.loc)),
    "Exponential": ("expon", lambda d: (0, 1 / d.rate)),
    "Gamma": ("gamma", lambda d: (d.concentration, 0, 1 / d.rate)),
    "Chi2": ("chi2", lambda d: (d.df,)),
    "InverseGamma": ("invgamma", lambda d: (d.concentration, 0, d.rate)),
    "Beta": ("beta", lambda d: (d.concentration1, d.concentration0)),
    "BetaProportion": ("beta", lambda d: (d.concentration1, d.concentration0)),
    "Weibull": ("weibull_min", lambda d: (d.concentration, 0, d.scale)),
    "Pareto": ("pareto", lambda d: (d.alpha, 0, d.scale)),
    "TruncatedNormal": ("truncnorm", lambda d: _truncated(d.base_dist.loc, d.base_dist.scale, *_bounds(d))),
    "Dirichlet": ("dirichlet", lambda d: (d.concentration,)),
    "MultivariateNormal": ("multivariate_normal", lambda d: (d.loc, d.scale_tril)),
    "LowRankMultivariateNormal": ("multivariate_normal", lambda d: (d.loc, d.scale_tril)),
    "ZeroSumNormal": ("zero_sum_normal", lambda d: (_last_axis(d.scale),)),
    "GaussianRandomWalk": ("random_walk", lambda d: (0, _last_axis(d.scale))),
    "LKJ": ("lkj", lambda d: (d.concentration,)),
    "LKJCholesky": ("lkj_cholesky", lambda d: (d.concentration,)),
}


def from_numpyro(
    model: Callable[..., Any], /, *args: Any, roles: Mapping[str, str] | None = None, **kwargs: Any
) -> Model:
    """A model from a NumPyro function, with its gradient, its pointwise terms and its deterministic sites.

    It is evaluated in double precision, whatever JAX's settings are.

    Parameters
    ----------
    model, args, kwargs
        As for `MCMC.run`, without the key.
    roles
        "prior" or "likelihood" for the name of a `numpyro.factor`. By default a factor is likelihood, unless it is
        only 0 or −inf, which makes it a constraint. The prior is normalised with its factors.

    Returns
    -------
    Model
    """
    extra("numpyro")
    jax = extra("jax")
    if not callable(model):
        raise TypeError(f"from_numpyro takes a model function and then its arguments, not {model!r:.80}.")
    with jax.enable_x64(True):
        args, kwargs = jax.tree.map(_in_double, (args, kwargs))
        trace = partial(_trace, partial(model, *args, **kwargs))
        sites = _sites(trace)

    def log_prior(values: Values) -> Any:
        return sum(_log_prob(site).sum() for site in _latent(trace(values)).values())

    name = getattr(model, "__name__", "NumPyro")
    return model_of(Program(name, sites, log_prior, partial(_terms, trace)), roles)


def _in_double(x: Any) -> Any:
    """A copy, because JAX 0.10 ties each NumPy array to the precision in which it was first used."""
    if getattr(x, "dtype", None) == np.float32:
        return x.astype(np.float64)
    return x.copy() if isinstance(x, np.ndarray) else x


def _trace(model: Callable[[], Any], values: Values) -> Mapping[str, Any]:
    """A latent site that has no value gets a placeholder, on which nothing that is used may depend."""
    handlers, jnp = extra("numpyro").handlers, extra("jax").numpy

    def value(site: Mapping[str, Any]) -> Any:
        if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
            raise ValueError(f"The plate {site['name']!r} takes a random subsample. The evidence needs all the data.")
        if site["type"] != "sample" or site["is_observed"]:
            return None
        name, distribution = site["name"], site["fn"]
        kind = type(_unwrapped(distribution)).__name__
        if distribution.support.is_discrete:
            raise ValueError(f"{name!r} is discrete ({kind}). Sum over it, as with a mixture distribution.")
        if kind in ("ImproperUniform", "MaskedDistribution") or site["scale"] is not None:
            problem = "is scaled" if site["scale"] is not None else f"is improper ({kind})"
            raise ValueError(f"The prior of {name!r} {problem}, so there is no evidence. Give it a distribution.")
        return values[name] if name in values else jnp.ones(distribution.shape(site["kwargs"]["sample_shape"]))

    # The seed serves only NumPyro's own machinery, since every latent site has a value.
    return handlers.trace(handlers.substitute(handlers.seed(model, 0), substitute_fn=value)).get_trace()


def _latent(trace: Mapping[str, Any]) -> dict[str, Any]:
    return {name: site for name, site in trace.items() if site["type"] == "sample" and not site["is_observed"]}


def _log_prob(site: Mapping[str, Any]) -> Any:
    """As NumPyro's own density has it, with the site's scale."""
    return site["fn"].log_prob(site["value"]) * (1.0 if site["scale"] is None else site["scale"])


def _terms(trace: Trace, values: Values) -> tuple[Values, Values, Values]:
    observed, free, deterministic = {}, {}, {}
    for name, site in trace(values).items():
        if site["type"] == "deterministic":
            deterministic[name] = extra("jax").numpy.asarray(site["value"], dtype=float)
        elif site["type"] == "sample" and site["is_observed"] and site["infer"].get("is_auxiliary"):
            free[name] = _log_prob(site)
        elif site["type"] == "sample" and site["is_observed"]:
            observed[name] = _log_prob(site)
    return observed, free, deterministic


def _sites(trace: Trace) -> list[Site]:
    """Found by tracing, so that nothing is sampled."""
    jax = extra("jax")
    shapes = jax.eval_shape(lambda: {name: site["value"] for name, site in _latent(trace({})).items()})
    placeholders = {name: np.ones(x.shape) for name, x in shapes.items()}

    @jax.jit  # so that the model is traced once for all its sites
    def describe(values: Values) -> dict[str, Any]:
        return {name: _numbers(_unwrapped(site["fn"])) for name, site in _latent(trace(values)).items()}

    def numbers(name: str, values: Values) -> Any:
        return describe(placeholders | dict(values))[name]

    def leaves(values: Values) -> dict[str, Any]:
        return {name: jax.tree.leaves(site["fn"]) for name, site in _latent(trace(values)).items()}

    def collect() -> None:
        for name, site in _latent(trace({})).items():
            used = inputs[name]
            parents = tuple(earlier.name for earlier in sites if earlier.name in used)
            find = partial(_distribution, trace, name)
            sites.append(_site(name, shapes[name].shape, parents, _unwrapped(site["fn"]), find, partial(numbers, name)))
            if used - set(parents):
                raise sites[-1].refusal(f"depends on its own or later values, as in a scan. {STEPS}")

    sites: list[Site] = []
    inputs = _dependencies(leaves, shapes)
    jax.eval_shape(collect)
    return sites


def _dependencies(function: Callable[[Values], Values], shapes: Values) -> dict[str, set[str]]:
    """For each entry of the result, the inputs that it needs. NumPyro's own provenance cannot see into a scan."""
    jax, prune = extra("jax"), extra("jax.interpreters.partial_eval", "numpyro").dce_jaxpr
    program, results = jax.make_jaxpr(function, return_shape=True)(dict(shapes))
    owners = [path[0].key for path, _ in jax.tree.leaves_with_path(results)]
    used = {name: prune(program.jaxpr, [owner == name for owner in owners])[1] for name in results}
    return {name: set(compress(sorted(shapes), flags)) for name, flags in used.items()}  # JAX sorts a dict's keys


def _distribution(trace: Trace, name: str) -> Any:
    return _unwrapped(trace({})[name]["fn"])


def _unwrapped(distribution: Any) -> Any:
    while type(distribution).__name__ in ("Independent", "ExpandedDistribution"):
        distribution = distribution.base_dist
    return distribution


def _kind(distribution: Any) -> str:
    kind = type(distribution).__name__
    if kind.endswith("TruncatedDistribution") and type(distribution.base_dist).__name__ == "Normal":
        return "TruncatedNormal"
    return "ZeroSumNormal of several axes" if kind == "ZeroSumNormal" and distribution.event_dim > 1 else kind


def _numbers(distribution: Any) -> dict[str, Any]:
    kind = _kind(distribution)
    return {
        "arguments": FAMILIES[kind][1](distribution) if kind in FAMILIES else (),
        "bounds": _bounds(distribution),
        "base": _numbers(_unwrapped(distribution.base_dist)) if kind == "TransformedDistribution" else None,
    }


def _site(
    name: str, shape: tuple[int, ...], parents: tuple[str, ...], example: Any, find: Callable[[], Any], numbers: Trace
) -> Site:
    """The `example` shows the distribution's kind. `find` gives it afresh, and `numbers` gives its `_numbers`."""
    kind = _kind(example)
    family = FAMILIES[kind][0] if kind in FAMILIES else None
    site = partial(Site, name, shape, kind, parents, arguments=lambda values: numbers(values)["arguments"])
    if not example.event_shape:
        return site(family, bounds=lambda x: numbers(x)["bounds"], log_density=lambda x: find().log_prob(x[name]))
    if kind != "TransformedDistribution":
        return site(family)

    def find_base() -> Any:
        return _unwrapped(find().base_dist)

    def transform() -> Any:
        return extra("numpyro").distributions.transforms.ComposeTransform(find().transforms)

    if example.base_dist.shape() != example.shape():
        raise site(None).refusal(f"changes the number of variables. {REWRITE}")
    base = _site(name, shape, parents, _unwrapped(example.base_dist), find_base, lambda x: numbers(x)["base"])
    return site("transformed", base=base, transform=(lambda x: transform()(x), lambda y: transform().inv(y)))


def _bounds(distribution: Any) -> tuple[Any, Any]:
    return getattr(distribution.support, "lower_bound", -np.inf), getattr(distribution.support, "upper_bound", np.inf)


def _truncated(loc: Any, scale: Any, low: Any, high: Any) -> tuple[Any, ...]:
    return (low - loc) / scale, (high - loc) / scale, loc, scale


def _last_axis(x: Any) -> Any:
    return extra("jax").numpy.asarray(x)[..., None]
