"""The bundled pipelines, end to end, against exact answers."""

import csv
import json
import re

import numpy as np
import pytest
from exact import assert_within, reference

import bayestherm as bt


def summary_of(name, folder):
    def estimates(entry):
        return bt.Estimate.quoted(**entry) if set(entry) == {"value", "error"} else entry

    bt.pipeline.run(name, folder)
    summary = json.loads((folder / "summary.json").read_text(), object_hook=estimates)
    assert summary["about"]["warnings"] == []
    assert summary["about"]["files"] == sorted(file.name for file in folder.iterdir())
    return summary


def test_union21(tmp_path):
    folder, summary = tmp_path, summary_of("union21", tmp_path)
    exact = reference("union21")
    posterior, covolume = (next(row for row in exact[key] if row["T"] == 1) for key in ("temperature", "covolume"))
    for engine, most in {"adaptive": 0.01, "emcee": 0.05, "dynesty": 0.12}.items():
        entry, run = summary["engines"][engine], bt.load(folder / f"{engine}.h5")
        for key in ("log_z", "entropy", "kl", "n_eff"):
            assert_within(entry[key], posterior[key], 0.12 if key == "n_eff" else most)
        assert (entry["calls"], entry["log_z"].value) == (run.calls, pytest.approx(run.at().log_z.value))
    assert_within(summary["thermodynamic_integration"], posterior["log_z"], 0.1)
    assert_within(summary["work"]["delta_g"], posterior["delta_g"], 0.01)
    assert_within(summary["covolume"]["entropy"], covolume["entropy"], 0.03)
    assert_within(summary["gaussian"]["analytic"]["entropy"], exact["gaussian_entropy"]["1.0"], 0.02)
    assert_within(summary["learning"]["capacity"], exact["learning"]["capacity"], 0.03)
    for alpha, entropy in exact["renyi"].items():
        assert_within(summary["renyi"][f"{float(alpha):g}"], entropy, 0.02)

    with (folder / "ladder.csv").open() as file:
        rungs = [row for row in csv.DictReader(file) if row["engine"] == "adaptive" and float(row["lam"]) == 1]
    for truth in (row for row in exact["temperature"] if row["T"] in (0.1, 1, 10, 100)):
        rung = next(row for row in rungs if np.isclose(float(row["T"]), truth["T"]))
        for key in ("entropy", "entropy_differenced", "n_eff", "n_eff_differenced"):
            found = bt.Estimate.quoted(float(rung[key]), float(rung[f"{key}_error"]))
            assert_within(found, truth[key.removesuffix("_differenced")], 0.06)

    figures = {"corner", "entropy", "log_z", "n_eff", "update", "plane", "hubble", "covolume", "pareto_k"}
    assert {file.stem for file in folder.glob("*.png")} == figures
    report = (folder / "report.html").read_text(encoding="utf-8")
    assert report.count("data:image/png") == len(figures)
    assert "-3.350 ± 0.004" in report


def test_dark_energy(tmp_path):
    summary, exact = summary_of("dark_energy", tmp_path), reference("dark_energy")["union3_and_desi_dr2"]
    assert_within(summary["log_bayes"]["wcdm"], exact["log_bayes_wcdm_over_lcdm"], 0.02)
    assert_within(summary["log_bayes"]["w0wa"], exact["log_bayes_w0wa_over_lcdm"], 0.02)
    for name, (mean, _) in exact["w0wa"].items():
        assert_within(summary["parameters"]["w0wa"][name]["mean"], mean, 0.02)
    for key in ("log_r", "log_s"):
        assert_within(summary["tension"][key], exact["tension_in_lcdm"][key], 0.02)
    assert len({bt.load(file).seed for file in tmp_path.glob("*.h5")}) == 5


def test_desi(tmp_path):
    """Against a likelihood written apart from this one, and DESI's own Δχ² = −8.0 (2.4σ) without supernovae."""
    summary = summary_of("desi", tmp_path)
    table = {
        "desi_cmb": (-0.53, -7.9, (-0.443, 0.216), (-1.67, 0.63)),
        "desi_cmb_union3": (1.35, -13.7, (-0.678, 0.090), (-1.03, 0.31)),
    }
    for data, (log_bayes, delta_chi2, *pairs) in table.items():
        assert summary["log_bayes"][data].value == pytest.approx(log_bayes, abs=0.15)
        assert summary["delta_chi2"][data] == pytest.approx(delta_chi2, abs=0.2)
        for name, (mean, sd) in zip(("w0", "wa"), pairs, strict=True):
            found = summary["parameters"][data]["w0wa"][name]
            assert (found["mean"].value, found["sd"].value) == pytest.approx((mean, sd), abs=0.15 * sd)
    assert summary["sigma"]["desi_cmb"] == pytest.approx(2.4, abs=0.05)
    assert {file.stem for file in tmp_path.glob("*.png")} == {"corner", "bayes_factors", "fit_and_penalty"}
    cited = re.findall(r"^@\w+\{(\w+),", (tmp_path / "references.bib").read_text(encoding="utf-8"), re.M)
    assert {"bayestherm", "DESI2025", "Lemos2023", "Rubin2023", "Lewis2000", "Wilks1938"} <= set(cited)
    assert "Suzuki2012" not in cited


def test_a_report_shows_sensitivity_and_leave_one_out(tmp_path):
    summary = summary_of("line", tmp_path)
    assert set(summary["sensitivity"]["diagnosis"].values()) == {"robust"}
    assert_within(summary["leave_one_out"]["elpd"], -40 * summary["learning"]["energy"].value, 0.05)
    chapters = re.findall(r"<h2[^>]*>([^<]*)", (tmp_path / "report.html").read_text(encoding="utf-8"))
    assert {"Sensitivity", "Leave-one-out"} <= set(chapters)
