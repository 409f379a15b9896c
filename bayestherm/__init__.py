"""The thermodynamics of Bayesian inference. Every name loads on first use, so importing is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from .adapters.bilby import from_bilby as from_bilby
    from .adapters.cobaya import from_cobaya as from_cobaya
    from .adapters.jax import from_jax as from_jax
    from .adapters.numpyro import from_numpyro as from_numpyro
    from .adapters.pymc import from_pymc as from_pymc
    from .errors import LikelihoodError as LikelihoodError
    from .errors import ReliabilityWarning as ReliabilityWarning
    from .io import read as read
    from .merging import merge as merge
    from .model import Model as Model
    from .priors import LKJ as LKJ
    from .priors import Conditional as Conditional
    from .priors import Density as Density
    from .priors import Improper as Improper
    from .priors import Joint as Joint
    from .priors import Ordered as Ordered
    from .priors import Periodic as Periodic
    from .priors import Posterior as Posterior
    from .priors import Vector as Vector
    from .run import Run as Run
    from .run import load as load
    from .run.estimate import Estimate as Estimate
    from .run.estimate import propagate as propagate
    from .samplers import extend as extend
    from .samplers import sample as sample
    from .samplers.snapshot import peek as peek

_HOMES = {
    "Conditional": "priors",
    "Density": "priors",
    "Estimate": "run.estimate",
    "Improper": "priors",
    "Joint": "priors",
    "LKJ": "priors",
    "LikelihoodError": "errors",
    "Model": "model",
    "Ordered": "priors",
    "Periodic": "priors",
    "Posterior": "priors",
    "ReliabilityWarning": "errors",
    "Run": "run",
    "Vector": "priors",
    "extend": "samplers",
    "from_bilby": "adapters.bilby",
    "from_cobaya": "adapters.cobaya",
    "from_jax": "adapters.jax",
    "from_numpyro": "adapters.numpyro",
    "from_pymc": "adapters.pymc",
    "load": "run",
    "merge": "merging",
    "peek": "samplers.snapshot",
    "propagate": "run.estimate",
    "read": "io",
    "sample": "samplers",
}
_SUBPACKAGES = ("compare", "io", "learning", "likelihoods", "pipeline", "plots", "sensitivity", "thermo")
__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f".{name}", __name__)
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def get_cobaya_class() -> type:
    """Cobaya calls this for the sampler named `bayestherm`."""
    return import_module(".hosts.cobaya", __name__).Bayestherm


def __dir__() -> list[str]:
    return sorted(__all__)
