"""Imports point one way, and heavy libraries load only on use."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import bayestherm

PACKAGE = Path(bayestherm.__file__).parent
# Each part may import only from the rows above its own.
LAYERS = [
    "arrays bundled errors",
    "outputs priors",
    "likelihoods model",
    "run",
    "evaluation",
    "inference",
    "adapters samplers",
    "compare hosts io merging sensitivity thermo",
    "cosmology learning",
    "plots",
    "pipeline",
    "cli",
]


def imports():
    """For each module, the package's modules that it imports, inside functions too."""
    files = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
        if path != PACKAGE / "__init__.py"
    }
    graph = {name: set() for name in files}
    for name, path in files.items():
        home = name if path.stem == "__init__" else name.rpartition(".")[0]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), home)
                targets = {x if (x := f"{source}.{alias.name}") in files else source for alias in node.names}
                graph[name] |= targets & files.keys()
    return graph


def test_imports_point_one_way():
    graph, level = imports(), {part: k for k, row in enumerate(LAYERS) for part in row.split()}
    pairs = {(a.split(".")[1], b.split(".")[1]) for a, targets in graph.items() for b in targets}
    assert ("samplers", "run") in pairs
    assert not [(a, b) for a, b in pairs if a != b and level[a] <= level[b]]
    TopologicalSorter(graph).prepare()  # raises if the modules within a part form a cycle


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_heavy_libraries_load_on_use():
    assert not {"numpy", "scipy"} & loaded_by("import bayestherm, bayestherm.cli")
    heavy = {"astropy", "dynesty", "emcee", "h5py", "loky", "matplotlib", "pydantic"}
    assert not heavy & loaded_by("from bayestherm import Model, sample")
