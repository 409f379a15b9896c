"""Gaussian approximations, their first correction, and degeneracy."""

from dataclasses import replace

import numpy as np
import pytest
from exact import assert_within, box, unit_gaussian
from scipy import special, stats

import bayestherm as bt
from bayestherm import thermo
from bayestherm.likelihoods import GaussianNoise


def test_the_quartic_oscillator(line):
    found = thermo.non_gaussianity(line(lambda x: x**2 / 2 + x**4 / 24), T=[0.01, 1])
    assert found.sampled.value == pytest.approx([0.004903, 0.19566], rel=1e-4)
    assert found.predicted.value == pytest.approx([0.005, 0.5], rel=1e-3)
    assert thermo.even_term(4, 1.0, T=0.01).value == pytest.approx(0.005)


def test_the_cubic_counts_as_much_as_the_quartic(line):
    V, B, G = 0.5, 1.5, 2.0
    found = thermo.non_gaussianity(line(lambda x: x**2 / (2 * V) + B * x**3 / 6 + G * x**4 / 24, reach=2), T=1e-3)
    assert found.slope.value == pytest.approx(G * V**2 / 2 - 5 * B**2 * V**3 / 6, abs=1e-4)
    assert found.sampled.value == pytest.approx(found.predicted.value, rel=0.1)


def test_a_lone_sextic_term(line):
    sampled = 1 - line(lambda x: x**2 / 4 + 3 * x**6 / 720, reach=1).at(T=1e-3).n_eff.value
    assert sampled == pytest.approx(thermo.even_term(6, 3.0, 2.0, 1e-3).value, rel=0.01)


@pytest.mark.parametrize("measure", ["flat", "covolume"])
def test_the_expansion_in_two_dimensions(gridded, banana, measure):
    centre = thermo.laplace(banana).mean.value
    run = gridded(banana.model, *(centre[:, None] + [-0.3, 0.3]), size=200)
    found = thermo.non_gaussianity(run, T=[5e-4, 1e-3], J=[0.05, -0.03], measure=measure)
    assert abs(found.slope.value) > 0.01
    colder, warmer = found.sampled.value / found.T
    assert 2 * colder - warmer == pytest.approx(found.slope.value, rel=0.01)  # the limit at T = 0


@pytest.mark.parametrize("power", [1, 4])
def test_n_eff_has_no_bound_and_the_expansion_declines(line, power):
    run = line(lambda x: np.abs(x) ** power, reach=30, size=40_000)
    with pytest.warns(bt.ReliabilityWarning, match="no expansion"):
        found = thermo.non_gaussianity(run)
    assert 1 - found.sampled.value == pytest.approx(2 / power, abs=1e-5)
    assert np.isnan(found.predicted.value)


def test_a_one_to_one_model_is_gaussian_under_the_covolume(gridded):
    model = bt.Model(GaussianNoise([0.7], 1.0, np.sinh, vectorized=True), {"x": bt.Improper()})
    found = thermo.non_gaussianity(gridded(model, (-6, 6)), T=[0.1, 1, 10], measure="covolume")
    assert found.sampled.value == pytest.approx(0, abs=1e-6)
    assert_within(found.slope, 0, 3e-3)


@pytest.mark.parametrize("offset", [0, -1e9])
def test_laplace_does_not_depend_on_units_or_offsets(gridded, offset):
    centre, scale = np.array([2.1e-9, 2459000.5, 1e15]), np.array([3e-11, 1e-4, 1e13])
    priors = {name: stats.uniform(c - 10 * s, 20 * s) for name, c, s in zip("abc", centre, scale, strict=True)}
    model = bt.Model(lambda x: unit_gaussian((x - centre) / scale) + offset, priors, vectorized=True)
    run = replace(gridded(model, *(centre[:, None] + np.outer(scale, [-6, 6])), size=30), model=None)
    laplace = thermo.laplace(run, model=model)
    assert_within(laplace.log_z - offset, -6.230381, 0.002)
    assert_within(laplace.entropy, 0.750258, 0.002)
    assert thermo.non_gaussianity(run, model=model).slope.value == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("log_l", [lambda x: -50 * x[:, 0], lambda x: unit_gaussian(10 * x + 1), lambda x: 0 * x[:, 0]])
def test_laplace_declines_at_a_wall_or_on_a_plain(gridded, log_l):
    run = gridded(bt.Model(log_l, {"x": stats.uniform(0, 1)}, vectorized=True), (0, 1))
    with pytest.warns(bt.ReliabilityWarning, match="wall") as caught:
        laplace = thermo.laplace(run)
        assert np.isnan([laplace.log_z.value, laplace.cut(2).entropy.value]).all()
    assert len(caught) == 1
    assert "Declined" in repr(laplace)


def test_gaussians_cross_the_seam_of_a_circle(gridded):
    run = gridded(bt.Model(lambda x: 20 * np.cos(x[:, 0]), {"x": bt.Periodic()}, vectorized=True), (0, 2 * np.pi))
    assert_within(thermo.laplace(run).log_z, 20 - np.log(40 * np.pi) / 2, 1e-4)
    matched = thermo.moment_matched(run)
    assert matched.covariance.value.item() == pytest.approx(0.0513, abs=1e-4)
    assert matched.cut().entropy.value == pytest.approx(matched.entropy.value)
    assert matched.log_z.value == pytest.approx(np.log(special.i0(20)))


def test_a_cut_gaussian_matches_quadrature(gridded):
    precision, T = np.linalg.inv([[1, 0.9], [0.9, 1]]), np.array([1, 10, 100, 1000])
    run = gridded(box(2, lambda x: -np.vecdot((x - 2) @ precision, x - 2) / 2), (-10, 10), (-10, 10), size=300)
    cut, state = thermo.moment_matched(run).cut(T), run.at(T)
    for name in ("log_z", "entropy", "n_eff"):
        assert_within(getattr(cut, name), getattr(state, name).value, 0.01)


X = np.linspace(0, 1, 50)
NORMALS = {name: stats.norm(0, 1) for name in "abc"}


@pytest.mark.parametrize("by_fisher", [False, True])
def test_degeneracy_names_the_direction(by_fisher):
    slopes = np.c_[X, 1e-9 * X**2, 1e6 * X]
    likelihood = GaussianNoise(X, 0.01, lambda p: slopes @ p, jacobian=lambda p: slopes)
    own = bt.Model(unit_gaussian, NORMALS, fisher=lambda p: slopes.T @ slopes)
    model = own if by_fisher else bt.Model(likelihood, NORMALS)
    found = thermo.degeneracy(model)
    assert found.rank == 2
    assert found.unconstrained == [pytest.approx({"a": 1, "c": -1e-6})]
    assert "a +1, c -1e-06" in repr(found)


def test_degeneracy_of_a_product_and_of_too_few_data(gridded):
    product = bt.Model(GaussianNoise(X, 0.01, lambda p: p[0] * p[1] * X + p[2]), NORMALS)
    assert thermo.degeneracy(product, at={"a": 2, "b": 3, "c": 0}).unconstrained == [pytest.approx({"a": 1, "b": -1.5})]
    assert thermo.degeneracy(product).rank == 2
    assert not thermo.degeneracy(bt.Model(product.log_likelihood, NORMALS | {"b": 1.0})).degenerate
    scarce = bt.Model(GaussianNoise([1.0], 1.0, lambda p: p[:, :1] + p[:, 1:2], vectorized=True), NORMALS)
    assert thermo.degeneracy(scarce).unconstrained == [pytest.approx({"a": 1, "b": -1}), {"c": 1}]
    with pytest.raises(ValueError, match="degeneracy"):
        gridded(scarce, *[(-4, 4)] * 3, size=10).at(measure="covolume")


def test_a_model_without_a_fisher_matrix_is_told_how_to_give_one(gridded):
    for call in (lambda: thermo.degeneracy(box(1)), lambda: gridded(box(1), (-10, 10)).at(measure="covolume")):
        with pytest.raises(ValueError, match="fisher="):
            call()
