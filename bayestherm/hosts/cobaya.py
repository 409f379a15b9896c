"""`sampler: {bayestherm: }` in Cobaya's input."""

from __future__ import annotations

import re
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.collection import SampleCollection
from cobaya.log import LoggedError
from cobaya.sampler import Sampler
from cobaya.yaml import yaml_dump_file

from ..adapters.cobaya import from_cobaya
from ..errors import extra
from ..run import Run
from ..samplers import sample

SETTINGS = ("seed", "precision", "max_calls", "max_time", "T", "lam", "workers")  # as for `bt.sample`
RUN, CHECKPOINT, EVIDENCE = ".bayestherm.h5", ".bayestherm.journal", ".logZ"
LEAST_WEIGHT = 1e-8  # of a point that is written, relative to the heaviest


class Bayestherm(Sampler):
    """The default engine of bayestherm: weighted samples, and ln Z under the normalised prior."""

    sampler_type: str = "nested"  # which tells GetDist that the rows are weighted, and no Markov chain
    supports_periodic_params = True
    seed: Any = None
    precision: Any = None
    max_calls: Any = None
    max_time: Any = None
    T: Any = None
    lam: Any = 1
    workers: Any = None

    def initialize(self) -> None:
        self._products: dict[str, Any] = {}

    def run(self) -> None:
        # Under MPI the first rank samples, and the others evaluate for it.
        with extra("mpi4py.futures", "mpi").MPICommExecutor() if mpi.size() > 1 else nullcontext() as executor:
            if mpi.is_main_process():
                self._report(self._sample(executor))

    def _file(self, ending: str) -> Path:
        return Path(self.output.folder, self.output.prefix + ending)

    def _sample(self, executor: Any) -> Run:
        settings = {name: getattr(self, name) for name in SETTINGS}
        checkpoint = self._file(CHECKPOINT) if self.output else None
        run = sample(from_cobaya(self.model), executor=executor, checkpoint=checkpoint, **settings)
        if self.output:
            run.save(self._file(RUN))
        return run

    def _report(self, run: Run) -> None:
        posterior = run.at(quiet=True)
        if not posterior.supported:
            raise LoggedError(self.log, "No result: %s", run.fault or "the posterior is not supported.")
        collection = SampleCollection(self.model, self.output, name="1", sample_type=self.sampler_type)
        weights = posterior.weights
        for i in np.flatnonzero(weights > LEAST_WEIGHT * weights.max()):
            collection.add(
                run.theta[i],
                logpriors=self.model.prior.logps(run.theta[i]),
                loglikes=[-run.derived[name][i] / 2 for name in collection.chi2_names],
                derived=[run.derived[name][i] for name in collection.derived_params],
                weight=weights[i],
            )
        collection.out_update()
        evidence = {"logZ": float(posterior.log_z.value), "logZstd": float(posterior.log_z.error)}
        evidence["log_prior_mass"] = run.diagnostics.get("log_prior_mass", 0.0)
        if self.output:
            yaml_dump_file(str(self._file(EVIDENCE)), evidence, comment="log-evidence", error_if_exists=False)
        self._products = evidence | {"sample": collection, "run": run}
        self.log.info("Finished.\n%s", run)

    def samples(self, to_getdist: bool = False, **_: Any) -> Any:
        collection = self._products.get("sample")
        return collection.to_getdist() if to_getdist and collection is not None else collection

    def products(self, **options: Any) -> dict[str, Any]:
        return self._products | {"sample": self.samples(**options)}

    @classmethod
    def output_files_regexps(cls, output: Any, info: Any = None, minimal: bool = False) -> list[tuple[Any, None]]:
        own = [re.compile(re.escape(output.prefix + ending) + "$") for ending in (RUN, CHECKPOINT, EVIDENCE)]
        return [(pattern, None) for pattern in [output.collection_regexp(name=None), *own]]
