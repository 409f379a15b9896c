"""CmdStan's CSV files, one for each chain. Columns that end in __ are the sampler's own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..run import Run
from .columns import Columns
from .draws import UNCONSTRAINED
from .mcmc import Chain, chain_run
from .settings import setting
from .table import Table


def wrote(output: Table) -> bool:
    return "lp__" in map(str.lower, output.names)


def read(outputs: list[Table]) -> Run:
    names = [name.lower() for name in outputs[0].names]
    own = [i for i, name in enumerate(names) if not name.endswith("__")]
    chains = []
    for output in outputs:
        if setting(output, "method") not in (None, "sample") or setting(output, "algorithm") == "fixed_param":
            raise ValueError(f"{output.source} is not a Markov chain. Run Stan with method=sample and NUTS.")
        warm_up_ends = max(
            (line for line, text in output.comments.items() if "Adaptation terminated" in text), default=0
        )
        draws = output.values[np.array(output.lines) > warm_up_ends]
        log_p = draws[:, names.index("lp__")]
        chains.append(Chain(output.source, draws[:, own], log_p, np.zeros(len(draws)), np.ones(len(draws))))
    run = chain_run("Stan", Columns([outputs[0].names[i] for i in own]), chains, separate=False)
    return replace(run, settings=run.settings | {"density": UNCONSTRAINED})
