"""The formulas of the ensemble, on grids without sampling noise."""

from dataclasses import replace

import numpy as np
import pytest
from exact import assert_within, box, split, split_exact, unit_gaussian
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import bayestherm as bt
from bayestherm import thermo

SOURCES = st.tuples(st.floats(-1, 1), st.floats(-1, 1))
MEASURES = st.sampled_from(["flat", "covolume"])
STATES = {"T": st.floats(0.5, 2), "lam": st.floats(0.1, 2), "J": SOURCES, "measure": MEASURES}


def log_p(state):
    """ln of the density relative to the state's measure, at each point."""
    run = state.run
    return (state.lam * run.log_l + run.log_prior + run.theta @ state.J) / state.T - state.log_z.value


def test_updating_can_raise_the_entropy(gridded):
    model = bt.Model(lambda x: unit_gaussian(x - 5), {"x": stats.expon()}, vectorized=True)
    state = gridded(model, (0, 40), size=40_000).at(lam=[0, 1])
    assert state.ds_dlam.value[0] == pytest.approx(3, abs=1e-4)
    assert state.entropy.value == pytest.approx([1, 1.41864], abs=1e-5)


@given(**STATES)
def test_kl_and_the_instant_work_are_their_integrals(banana, **where):
    switch, T = thermo.instant_switch(banana, **where), where["T"]
    start, end = switch.start, switch.end
    assert end.kl.value == pytest.approx(end.weights @ (log_p(end) - log_p(start)), abs=1e-4)
    assert switch.dissipation.value == pytest.approx(T * start.weights @ (log_p(start) - log_p(end)), abs=1e-4)
    assert -T * np.log(switch.weights @ np.exp(-switch.work / T)) == pytest.approx(switch.delta_g.value, abs=1e-4)


def test_the_instant_work_can_be_infinite(gridded):
    half = gridded(box(1, lambda x: np.where(x[:, 0] > 0, unit_gaussian(x), -np.inf)), (-10, 10))
    switch = thermo.instant_switch(half, lam=[0, 1])
    assert switch.dissipation.value.tolist() == [0, np.inf]
    assert switch.delta_g.value == pytest.approx([0, 2.076794 + np.log(2)], abs=1e-5)
    heavy = gridded(bt.Model(unit_gaussian, {"x": stats.cauchy()}, vectorized=True), (-1e9, 1e9), focus=22)
    heavy = replace(heavy, truncated=np.abs(heavy.theta[:, 0]) > 1e8)
    with pytest.warns(bt.ReliabilityWarning, match="may be infinite"):
        assert np.isnan(thermo.instant_switch(heavy).mean_work.value)


@given(**STATES, alpha=st.sampled_from([0.5, 0.9995, 1.0015, 2.0]))
def test_renyi_is_the_integral_of_a_power(banana, alpha, **where):
    state = banana.at(**where)
    volume = banana.log_weight + (banana.log_covolume() if state.measure == "covolume" else 0)
    direct = special.logsumexp(alpha * log_p(state) + volume) / (1 - alpha)
    assert thermo.renyi(banana, alpha, **where).value == pytest.approx(direct, abs=1e-5)


def test_renyi_broadcasts_and_warns_once(banana):
    entropy = thermo.renyi(banana, [[0.5], [1], [2]], T=[1, 2])
    assert entropy.shape == (3, 2)
    assert entropy.value[1] == pytest.approx(banana.at([1, 2]).entropy.value)
    with pytest.warns(bt.ReliabilityWarning) as caught:
        assert np.isnan(thermo.renyi(banana, [1e9, 1], T=[[1], [1e-9]]).value).tolist() == [[1, 0], [1, 1]]
    assert len(caught) == 1


@given(T=st.floats(0.6, 1.8), measure=MEASURES)
def test_the_surprise_partition(banana, T, measure):
    volume = banana.log_weight + (banana.log_covolume() if measure == "covolume" else 0)
    log_prior = banana.log_prior - special.logsumexp(banana.log_prior + volume)

    def log_z(T):
        return special.logsumexp(banana.log_l / T + (T + 1 / T) / 2 * log_prior + volume)

    found, h = thermo.surprise(banana, [T, 1], measure), 1e-4
    assert found.log_z.value[0] == pytest.approx(log_z(T))
    assert found.entropy.value[0] == pytest.approx(((T + h) * log_z(T + h) - (T - h) * log_z(T - h)) / (2 * h))
    assert found.entropy.value[1] == pytest.approx(-banana.at(measure=measure).kl.value)


@given(**STATES, order=st.integers(1, 4))
def test_each_cumulant_is_the_slope_of_the_last(banana, order, T, lam, J, measure):
    h = 1e-4
    nearby = thermo.cumulants(banana, order, T, lam, J + np.array([[0, h], [0, -h]]), measure).value
    higher = thermo.cumulants(banana, order + 1, T, lam, J, measure).value
    assert higher[..., 1] == pytest.approx(T * (nearby[0] - nearby[1]) / (2 * h), rel=1e-4, abs=1e-5)


def test_cumulants_of_a_gamma_distribution(gridded):
    run = gridded(bt.Model(lambda x: 0 * x[:, 0], {"x": stats.gamma(3)}, vectorized=True), (0, 80), size=20_000)
    found = [thermo.cumulants(run, order, parameters="x").value.item() for order in range(1, 7)]
    assert found == pytest.approx(3 * special.factorial(np.arange(6)), rel=1e-5)


@given(**STATES)
def test_maxwell_relations_are_covariances(banana, **where):
    relations, state, T = thermo.maxwell(banana, **where), banana.at(**where), where["T"]
    assert relations.holds
    assert len(relations) == 5
    gap = banana.theta[:, 0] - state.mean.value[0]
    assert relations["∂S/∂J[a] = ∂⟨a⟩/∂T"].left.value == pytest.approx(
        -state.weights @ (gap * log_p(state)) / T, abs=1e-5
    )
    assert relations["∂S/∂λ = ∂⟨ln L⟩/∂T"].right.value == pytest.approx(state.ds_dlam.value, abs=1e-5)
    wrong = replace(relations["∂S/∂λ = ∂⟨ln L⟩/∂T"], left=bt.Estimate(state.ds_dlam.value + 0.1))
    assert not wrong.holds


@given(**STATES)
def test_the_slope_of_the_heat_capacity(banana, T, **where):
    state, h = banana.at(T, **where), 1e-4
    third = -state.weights @ (log_p(state) + state.entropy.value) ** 3
    slope = np.diff(banana.at([T - h, T + h], **where).heat_capacity.value)[0] / (2 * h)
    assert slope == pytest.approx((third - 2 * state.heat_capacity.value) / T, abs=1e-5)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_differences_match_cumulants(banana, offset):
    found = thermo.differences(replace(banana, log_l=banana.log_l + offset), [[0.5], [2]], [0.3, 1], {"a": 0.5})
    assert found.n_eff.value == pytest.approx(found.state.n_eff.value, abs=1e-5 + 2e-11 * offset)
    assert found.entropy.value == pytest.approx(found.state.entropy.value, abs=1e-5 + 2e-11 * offset)


@given(corners=st.lists(st.tuples(STATES["T"], st.sampled_from([0, 0.3, 2]), SOURCES), min_size=2, max_size=3))
def test_the_first_law_closes_around_loops(banana, corners):
    loop = thermo.path(banana, *map(list, zip(*corners, corners[0], strict=True)))
    assert np.abs(loop.legs.residual.value).max() < 1e-4
    assert (loop.heat + loop.work).value == pytest.approx(0, abs=1e-4)


def test_an_isothermal_path_counts_the_excluded_region(gridded):
    half = gridded(box(1, lambda x: np.where(x[:, 0] > 0, unit_gaussian(x), -np.inf)), (-10, 10))
    legs = thermo.path(half, T=[1, 1, 1, 2], lam=[0, 1, 0, 0]).legs
    assert legs.work.value == pytest.approx(np.array([1, -1, 0]) * (2.076794 + np.log(2)), abs=1e-5)
    assert np.abs(legs.residual.value).max() < 1e-5


def test_a_path_needs_no_normalisation(banana):
    chain = replace(banana, normalised=False, log_weight=banana.log_weight + 7)
    assert thermo.path(chain, T=[1, 2]).heat.value == pytest.approx(thermo.path(banana, T=[1, 2]).heat.value)


def test_a_path_through_unsupported_states_is_nan(banana):
    with pytest.warns(bt.ReliabilityWarning) as caught:
        legs = thermo.path(banana, T=[2, 1, 1e-9]).legs
    assert len(caught) == 1
    assert np.isnan(legs.heat.value).tolist() == [False, True]


def test_the_grand_ensemble_sums_over_the_number_of_samplers(gridded):
    T, mu, count = 2.0, 1.3, np.arange(200)
    run = gridded(split(), (-40, 40))

    def log_xi(T):
        return special.logsumexp(count * (mu / T + split_exact(T, 1)["log_z"]) - special.gammaln(count + 1))

    grand, state, h = thermo.grand(run, mu, T), run.at(T), 1e-5
    n = grand.mean_n.value
    assert [grand.log_xi.value, n, np.log(grand.xi.value)] == pytest.approx([log_xi(T)] * 3)
    assert grand.entropy.value == pytest.approx(((T + h) * log_xi(T + h) - (T - h) * log_xi(T - h)) / (2 * h))
    assert grand.entropy.value == pytest.approx(n * (state.entropy.value + 1 - np.log(n)))
    assert grand.potential.value == pytest.approx((grand.enthalpy - T * grand.entropy).value)
    assert grand.internal_energy.value == pytest.approx(grand.enthalpy.value + mu * n)
    assert_within(thermo.grand(run, state.free_energy.value, T).mean_n, 1, 1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: thermo.renyi(run, 0), "alpha must be"),
        (lambda run: thermo.cumulants(run, 2.5), "order from 1"),
        (lambda run: thermo.cumulants(run, 2, parameters=["aa"]), "Did you mean 'a'"),
        (lambda run: thermo.cumulants(run, 8, parameters=["a"] * 9), "limit"),
        (lambda run: thermo.maxwell(run, lam=0), "above 0"),
        (lambda run: thermo.path(run, T=2), "list of 2"),
        (lambda run: thermo.grand(run, np.nan), "finite"),
        (lambda run: thermo.surprise(run, T=0), "positive"),
        (lambda run: thermo.laplace(replace(run, model=None)), "model="),
        (lambda run: thermo.moment_matched(run).at(-1), "positive"),
        (lambda run: thermo.non_gaussianity(run, J=[[0, 0], [0, 1]]), "one J"),
        (lambda run: thermo.instant_switch(replace(run, proper=False)), "proper"),
    ],
)
def test_bad_input_is_named(banana, call, message):
    with pytest.raises(ValueError, match=message):
        call(banana)
