"""A model from PyMC, by way of its JAX backend."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import extra
from ..model import Model
from .program import Program, model_of
from .sites import REWRITE, Site, Values

# For each of PyMC's random variables, the family of a `Site`, and its arguments from those of the variable.
FAMILIES: dict[str, tuple[str, Callable[..., Sequence[Any]]]] = {
    "Normal": ("norm", lambda mu, sigma: (mu, sigma)),
    "HalfNormal": ("halfnorm", lambda zero, sigma: (zero, sigma)),
    "Cauchy": ("cauchy", lambda alpha, beta: (alpha, beta)),
    "HalfCauchy": ("halfcauchy", lambda beta: (0, beta)),
    "StudentT": ("t", lambda nu, mu, sigma: (nu, mu, sigma)),
    "Laplace": ("laplace", lambda mu, b: (mu, b)),
    "Logistic": ("logistic", lambda mu, s: (mu, s)),
    "Gumbel": ("gumbel_r", lambda mu, beta: (mu, beta)),
    "Uniform": ("uniform", lambda lower, upper: (lower, upper - lower)),
    "LogNormal": ("lognorm", lambda mu, sigma: (sigma, 0, mu.exp())),
    "Exponential": ("expon", lambda scale: (0, scale)),
    "Gamma": ("gamma", lambda alpha, scale: (alpha, 0, scale)),
    "InvGamma": ("invgamma", lambda alpha, beta: (alpha, 0, beta)),
    "Beta": ("beta", lambda alpha, beta: (alpha, beta)),
    "WeibullBeta": ("weibull_min", lambda alpha, beta: (alpha, 0, beta)),
    "Pareto": ("pareto", lambda alpha, m: (alpha, 0, m)),
    "TruncatedNormal": ("truncnorm", lambda mu, sigma, a, b: ((a - mu) / sigma, (b - mu) / sigma, mu, sigma)),
    "Dirichlet": ("dirichlet", lambda alpha: (alpha,)),
    "MvNormal": ("multivariate_normal", lambda mu, cov: (mu, _tensor().linalg.cholesky(cov))),
    "ZeroSumNormal": ("zero_sum_normal", lambda sigma, _: (sigma,)),
    "LKJCholeskyCov": ("cholesky_covariance", lambda n, eta, sd: (eta,)),
}
# The range that each transform of one variable lets PyMC sample. An angle's is one turn, however far it winds.
RANGES: dict[str, tuple[float, float]] = {
    "LogTransform": (0, np.inf),
    "LogExpM1": (0, np.inf),
    "LogOddsTransform": (0, 1),
    "CircularTransform": (-np.pi, np.pi),
}
OWN_TRANSFORMS = {
    "Dirichlet": "SimplexTransform",
    "ZeroSumNormal": "ZeroSumTransform",
    "LKJCholeskyCov": "CholeskyCovPacked",
}


def from_pymc(model: Any = None, *, roles: Mapping[str, str] | None = None) -> Model:
    """A model from PyMC, with its gradient, its pointwise terms and its deterministic variables.

    Parameters
    ----------
    model
        A `pm.Model`, with its data as they are now. The default is that of the enclosing `with` block.
    roles
        "prior" or "likelihood" for the name of a `pm.Potential`. By default a potential is likelihood, unless it is
        only 0 or −inf, which makes it a constraint. The prior is normalised with its potentials.

    Returns
    -------
    Model
    """
    pymc = extra("pymc")
    if not isinstance(model, pymc.Model | None):
        raise TypeError(f"from_pymc takes a pm.Model, not {model!r:.80}.")
    model = pymc.modelcontext(model)
    _require_densities(model)
    frozen, plain = _copies(model)
    shapes = _shapes(plain, [x.name for x in model.free_RVs])
    sites = [_site(plain, plain[name], name, shapes[name], frozen.rvs_to_transforms[frozen[name]]) for name in shapes]
    labels = {name: label for site in sites for name, label in _labels(model, site).items()}
    log_prior = _Graph(plain, [plain.logp(plain.free_RVs)] if sites else [])
    program = Program(model.name or "PyMC", sites, lambda values: log_prior(values)[0], _Terms(plain), labels)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Part of this likelihood is in single")  # as PyTensor keeps exact constants
        return model_of(program, roles)


def _copies(model: Any) -> tuple[Any, Any]:
    """The model with fixed data and shapes, and that again without transforms, so in the user's own variables."""
    initial = model.rvs_to_initial_values
    model.rvs_to_initial_values = dict.fromkeys(initial)  # PyMC copies no model that has any
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Detected variables likely created by GP")  # the user never sees a copy
            frozen = extra("pymc.model.transform.optimization", "pymc").freeze_dims_and_data(model)
            return frozen, extra("pymc.model.transform.conditioning", "pymc").remove_value_transforms(frozen)
    finally:
        model.rvs_to_initial_values = initial


def _tensor() -> Any:
    return extra("pytensor.tensor", "pymc")


def _ancestors(outputs: Sequence[Any], blockers: Sequence[Any] = ()) -> set[Any]:
    return set(extra("pytensor.graph", "pymc").ancestors(outputs, blockers))


def _kind(variable: Any) -> str:
    return type(variable.owner.op).__name__.removesuffix("RV").lstrip("_")


def _require_densities(model: Any) -> None:
    for variable in model.free_RVs:
        if not variable.dtype.startswith("float"):
            raise ValueError(f"{variable.name!r} is discrete ({_kind(variable)}). Sum over it, as with pm.Mixture.")
        if _kind(variable) in ("Flat", "HalfFlat"):
            raise ValueError(
                f"The prior of {variable.name!r} is improper ({_kind(variable)}), so there is no evidence. "
                "Give it a distribution."
            )
    for variable in model.observed_RVs:
        kinds = {_kind(x) for x in _ancestors([variable, model.rvs_to_values[variable]]) if x.owner}
        if any(kind.startswith("Minibatch") for kind in kinds):
            raise ValueError(f"{variable.name!r} is observed in minibatches. The evidence needs all the data.")


def _shapes(model: Any, names: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """Of each latent variable, in the order of the `names`."""
    shapes = {variable.name: variable.type.shape for variable in model.free_RVs}
    if any(None in shape for shape in shapes.values()):
        shapes = {name: tuple(map(int, shape)) for name, shape in model.eval_rv_shapes().items() if name in shapes}
    return {name: shapes[name] for name in names}


class _Graph:
    """Expressions in a model's variables, as a JAX function of their values by name. It is made on first use."""

    def __init__(self, model: Any, outputs: Sequence[Any]) -> None:
        self.outputs = model.replace_rvs_by_values([_tensor().as_tensor(x).astype("float64") for x in outputs])
        used = _ancestors(self.outputs)
        self.inputs = {x.name: model.rvs_to_values[x] for x in model.free_RVs if model.rvs_to_values[x] in used}

    def __getstate__(self) -> dict[str, Any]:
        return {"inputs": self.inputs, "outputs": self.outputs}

    @cached_property
    def function(self) -> Callable[..., Sequence[Any]]:
        # PyMC's checks of arguments, which JAX would drop, give −inf instead.
        rewriting, checks = extra("pytensor.graph.rewriting.basic", "pymc"), extra("pymc.logprob.utils", "pymc")
        graph = extra("pytensor.graph", "pymc").FunctionGraph(list(self.inputs.values()), self.outputs)
        rewriting.in2out(checks.local_check_parameter_to_ninf_switch).rewrite(graph)
        _provide_erfcx()
        try:
            with extra("jax").ensure_compile_time_eval():  # its constants outlive the trace that first asks for them
                function = extra("pymc.sampling.jax", "pymc").get_jaxified_graph(graph.inputs, graph.outputs)
        except NotImplementedError as error:
            raise ValueError(
                f"PyMC cannot turn this model into JAX: {error}. For a likelihood of outside code, use bt.Model."
            ) from error
        return extra("jax").jit(function) if self.inputs else function

    def __call__(self, values: Values) -> list[Any]:
        results = self.function(*(values[name] for name in self.inputs)) if self.outputs else []
        return list(map(extra("jax").numpy.asarray, results))


def _provide_erfcx() -> None:
    """Truncated and censored normals need it, and PyTensor would look for it in TensorFlow Probability."""
    special, dispatch = extra("jax.scipy.special", "pymc"), extra("pytensor.link.jax.dispatch", "pymc")
    exp = extra("jax.numpy", "pymc").exp
    erfcx = getattr(special, "erfcx", lambda x: 2 * exp(x * x + special.log_ndtr(-x * 2**0.5)))  # older JAX lacks it
    dispatch.jax_funcify.register(extra("pytensor.scalar.math", "pymc").Erfcx, lambda *_, **__: erfcx)


class _Terms:
    def __init__(self, model: Any) -> None:
        self.names = [[x.name for x in group] for group in (model.observed_RVs, model.potentials, model.deterministics)]
        terms = [*model.observed_RVs, *model.potentials]
        self.graph = _Graph(model, [*(model.logp(terms, sum=False) if terms else []), *model.deterministics])

    def __call__(self, values: Values) -> Any:
        results = iter(self.graph(values))
        return tuple({name: next(results) for name in group} for group in self.names)


def _site(model: Any, variable: Any, name: str, shape: tuple[int, ...], transform: Any) -> Site:
    node, kind = variable.owner, _kind(variable)
    inputs = _ancestors(node.inputs, model.free_RVs)
    parents = tuple(x.name for x in model.free_RVs if x in inputs)
    family, arguments = _family(variable, shape)
    low, high, order = _range(variable, name, transform)
    fields: dict[str, Any] = {"order": order}
    if not node.op.ndim_supp:
        fields["bounds"] = _Graph(model, [low, high])
        fields["log_density"] = None if parents or variable not in model.free_RVs else _LogDensity(model, variable)
    if family == "cholesky_covariance":
        scales = node.op.dist_params(node)[2]
        fields["base"] = _site(model, scales, name, (int(np.sqrt(2 * shape[0])),), None)
    return Site(name, shape, kind, parents, family, _Graph(model, arguments), **fields)


class _LogDensity:
    def __init__(self, model: Any, variable: Any) -> None:
        self.graph = _Graph(model, model.logp([variable], sum=False))

    def __call__(self, values: Values) -> Any:
        return self.graph(values)[0]


def _family(variable: Any, shape: tuple[int, ...]) -> tuple[str | None, Sequence[Any]]:
    node, kind, tensor = variable.owner, _kind(variable), _tensor()
    if kind == "RandomWalk" and len(shape) == 1 and all(_kind(x) == "Normal" for x in node.inputs[:2]):
        first, later = (x.owner.op.dist_params(x.owner) for x in node.inputs[:2])
        pairs = zip(first, later, strict=True)
        return "random_walk", [tensor.concatenate([a.ravel(), tensor.full(shape[0] - 1, b)]) for a, b in pairs]
    if kind not in FAMILIES or node.op.ndim_supp > 1:
        return None, []
    family, arguments = FAMILIES[kind]
    return family, arguments(*(x.astype("float64") for x in node.op.dist_params(node)))


def _range(variable: Any, name: str, transform: Any) -> tuple[Any, Any, int]:
    """The bounds and the order to which a transform restricts a variable, without normalising it again."""
    steps, order = list(getattr(transform, "transform_list", [transform] if transform else [])), 0
    low, high = -np.inf, np.inf
    if steps and type(steps[-1]).__name__ == "Ordered" and _kind(variable) not in OWN_TRANSFORMS:
        ordering = steps.pop()
        order = 1 if getattr(ordering, "ascending", True) else -1
        steps += [extra("pymc").distributions.transforms.log] * getattr(ordering, "positive", False)
    kinds = [type(step).__name__ for step in steps]
    if not kinds or kinds == [OWN_TRANSFORMS.get(_kind(variable))]:
        return low, high, order
    if len(kinds) == 1 and not variable.owner.op.ndim_supp and kinds[0] in RANGES:
        low, high = RANGES[kinds[0]]
        return low, high, order
    if len(kinds) == 1 and not variable.owner.op.ndim_supp and hasattr(steps[0], "get_a_and_b"):
        low, high = steps[0].get_a_and_b(variable.owner.inputs)[:2]
        return low, high, order
    raise ValueError(f"The prior of {name!r}, {_kind(variable)} under {', '.join(kinds)}, is not supported. {REWRITE}")


def _labels(model: Any, site: Site) -> dict[str, str]:
    """Elements by their coordinates, such as `theta[Choate]`."""
    coordinates = [model.coords.get(dim) for dim in model.named_vars_to_dims.get(site.name, ())]
    if not site.shape or [len(x or ()) for x in coordinates] != list(site.shape):
        return {}
    places = ([str(own[i]) for own, i in zip(coordinates, index, strict=True)] for index in np.ndindex(site.shape))
    return {name: f"{site.name}[{', '.join(place)}]" for name, place in zip(site.elements, places, strict=True)}
