"""`bilby.run_sampler(..., sampler="bayestherm")`."""

from __future__ import annotations

from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from bilby.core.sampler.base_sampler import NestedSampler

from ..adapters.bilby import from_bilby
from ..arrays import effective_size, resample
from ..samplers import sample

SETTINGS = ("seed", "precision", "max_calls", "max_time", "T", "lam")  # as for `bt.sample`
MOST_DRAWS = 20_000


class Bayestherm(NestedSampler):
    """The default engine. It takes `seed`, `precision`, `max_calls`, `max_time`, `T` and `lam`, as `bt.sample` does."""

    sampler_name = "bayestherm"
    sampling_seed_key = "seed"
    default_kwargs: ClassVar[dict[str, Any]] = dict.fromkeys(SETTINGS) | {"lam": 1, "resume": True}

    @classmethod
    def get_expected_outputs(cls, outdir: str = ".", label: str = "label") -> tuple[list[str], list[str]]:
        return [str(Path(outdir, f"{label}_bayestherm.h5"))], []

    def run_sampler(self) -> Any:
        model = from_bilby(self.likelihood, self.priors, use_ratio=bool(self.use_ratio))
        file = Path(self.get_expected_outputs(self.outdir, self.label)[0][0])
        checkpoint = file.with_suffix(".journal")
        file.parent.mkdir(parents=True, exist_ok=True)
        if not self.kwargs["resume"]:
            checkpoint.unlink(missing_ok=True)
        run = sample(model, workers=self.npool, checkpoint=checkpoint, **{key: self.kwargs[key] for key in SETTINGS})
        run.save(file)
        checkpoint.unlink(missing_ok=True)
        posterior = run.at(quiet=True)
        if not posterior.supported:
            raise RuntimeError(f"bayestherm gave no result: {run.fault or 'the posterior is not supported.'}")
        size = min(int(effective_size(posterior.weights)), MOST_DRAWS)
        rows = resample(posterior.weights, size, np.random.default_rng(run.seed))
        noise = model.log_likelihood.noise  # with use_ratio, bilby adds it to the evidence itself
        result = self.result
        result.samples = run.theta[rows][:, [run.names.index(name) for name in self.search_parameter_keys]]
        result.log_likelihood_evaluations = run.log_l[rows] - noise
        result.log_prior_evaluations = np.asarray(run.log_prior)[rows]
        result.log_evidence = float(posterior.log_z.value) - noise
        result.log_evidence_err = float(posterior.log_z.error)
        result.information_gain = float(posterior.kl.value)
        result.num_likelihood_evaluations = run.calls
        mass = model.notes.get("log_prior_mass", 0.0)
        notes = {"log_prior_mass": mass, "log_evidence_unnormalised": float(posterior.log_z.value) + mass}
        result.meta_data = {**(result.meta_data or {}), "bayestherm": notes}
        return result
