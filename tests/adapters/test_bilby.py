from importlib import metadata

import numpy as np
import pytest
from exact import assert_within
from scipy import stats

import bayestherm as bt

bilby = pytest.importorskip("bilby")
kinds = bilby.core.prior
LOG_Z = np.log(2 * np.pi / 400)  # of a unit Gaussian in a box of side 20


class Peak(bilby.Likelihood):
    def log_likelihood(self, parameters=None):
        return -(parameters["x"] ** 2 + (parameters["y"] - parameters.get("shift", 0)) ** 2) / 2

    def noise_log_likelihood(self):
        return -7.0


def box(**more):
    priors = {"x": kinds.Uniform(-10, 10, latex_label="$x$"), "y": kinds.Uniform(-10, 10), **more}
    return kinds.PriorDict(priors, conversion_function=lambda p: p | {"gap": p["y"] - p["x"]})


def log_z(model):
    return bt.sample(model, seed=1, lam=1, precision=0.02).at().log_z


@pytest.mark.parametrize("use_ratio", [None, False])
def test_a_job_that_names_the_sampler(tmp_path, monkeypatch, use_ratio):
    if not metadata.entry_points(group="bilby.samplers", name="bayestherm"):
        pytest.skip("the installed metadata have no entry point")
    monkeypatch.setattr(bilby.core.sampler, "env_package_list", lambda **_: {})  # which would run pip or conda
    priors = box(shift=0.0, gap=kinds.Constraint(0, 100))
    options = {"outdir": str(tmp_path), "use_ratio": use_ratio, "save": "hdf5" if use_ratio is None else "json"}
    bilby.run_sampler(Peak(), priors, sampler="bayestherm", nlive=500, seed=1, precision=0.02, **options)
    (file,) = tmp_path.glob("label_result.*")
    result = bilby.read_in_result(str(file))
    assert result.log_evidence == pytest.approx(LOG_Z, abs=4 * result.log_evidence_err + 0.001)
    assert result.log_evidence_err < 0.03 and result.log_bayes_factor == pytest.approx(result.log_evidence + 7)
    notes = result.meta_data["bayestherm"]  # bilby's own nested samplers leave the constraint's share in ln Z
    assert notes["log_evidence_unnormalised"] == pytest.approx(result.log_evidence - np.log(2), abs=0.002)
    assert np.mean(result.posterior["y"] - result.posterior["x"]) == pytest.approx(2 / np.sqrt(np.pi), abs=0.1)
    assert bt.load(tmp_path / "label_bayestherm.h5").at().log_z.value == pytest.approx(result.log_evidence)
    source = file if use_ratio is None else result
    assert_within(bt.read(source, bt.from_bilby(Peak(), priors), lam=1, precision=0.02).at().log_z, LOG_Z, 0.03)
    assert bt.read(file).names == ("x", "y")


def test_a_constraint_is_measured_and_reported():
    model = bt.from_bilby(Peak(), box(gap=kinds.Constraint(-100, 10)))
    run = bt.sample(model, seed=1, lam=1, precision=0.02)
    assert_within(run.at().log_z, LOG_Z - np.log(7 / 8), 0.03)
    assert run.diagnostics["log_prior_mass"] == pytest.approx(np.log(7 / 8), abs=0.002)
    assert "has ln mass -0.13" in str(run) and run.parameters[0].label == "$x$"


@pytest.mark.parametrize(
    "prior",
    [
        kinds.LogUniform(1e-25, 1e-20),
        kinds.Cosine(),
        kinds.TruncatedGaussian(1e6, 1, 0, np.inf),
        kinds.Interped(np.linspace(0, 3, 200), np.linspace(1, 2, 200) ** 2),
        kinds.Gaussian(1, 2),
        kinds.Uniform(0, 6, boundary="periodic"),
        kinds.DiscreteValues([0.5, 1.5, 4]),
    ],
    ids=lambda prior: type(prior).__name__,
)
def test_priors_keep_their_density(prior):
    ours = bt.from_bilby(Peak(), {"x": prior, "y": 0.0}).prior
    x = prior.rescale(np.array([0.1, 0.5, 0.9]))
    assert ours.log_density(x[:, None]) == pytest.approx(prior.ln_prob(x), abs=1e-4)
    assert (ours.parameters[0].kind == "periodic") == isinstance(prior, kinds.Uniform)


def test_conditional_and_joint_priors():
    centred = kinds.ConditionalGaussian(lambda reference, x: {"mu": x, "sigma": 2}, mu=0, sigma=1)
    conditional = kinds.ConditionalPriorDict({"y": centred, "x": kinds.Gaussian(0, 1)})
    covariance = np.array([[1.0, 1], [1, 5]])
    normal = kinds.MultivariateGaussianDist(["x", "y"], mus=[0, 0], covs=covariance)
    exact = np.log(2 * np.pi) + stats.multivariate_normal.logpdf([0, 0], cov=covariance + np.eye(2))
    for priors in (conditional, {name: kinds.MultivariateGaussian(normal, name) for name in "yx"}):
        assert_within(log_z(bt.from_bilby(Peak(), priors)), exact, 0.03)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_likelihood_that_keeps_its_parameters():
    class Old(bilby.Likelihood):
        def log_likelihood(self):
            return -(self.parameters["x"] ** 2)

    assert bt.from_bilby(Old(), {"x": kinds.Uniform(0, 3)}).log_l(np.array([[2.0]])) == -4


def test_what_cannot_be_done_right_is_refused_by_name():
    modes = kinds.MultivariateGaussianDist(["x", "y"], 2, mus=[[0, 0], [3, 3]], sigmas=[[1, 1]] * 2, weights=[1, 2])
    for priors, message in [
        (box(mass=kinds.Constraint(0, 1)), "constraint on 'mass' would have no effect"),
        (box(x=kinds.SlabSpikePrior(kinds.Uniform(0, 1), 0.5, 0.3)), "'x' .* spike"),
        ({name: kinds.MultivariateGaussian(modes, name) for name in "xy"}, "several modes"),
    ]:
        with pytest.raises(ValueError, match=message):
            bt.from_bilby(Peak(), priors)
