"""Expansion histories from outside."""

import math

import numpy as np
import pytest
from astropy import cosmology
from scipy import integrate

from bayestherm.likelihoods import desi_dr2, union3

THETA = np.random.default_rng(0).uniform([0.1, -2, 90], [0.6, -0.3, 110], (6, 3))


def by_names(z, omega_m, w0):
    return np.sqrt(omega_m * (1 + z) ** 3 + (1 - omega_m) * (1 + z) ** (3 * (1 + w0)))


def packed(z, theta):
    return by_names(z, theta[0], theta[1])


packed.parameters = ["omega_m", "w0"]


def one_at_a_time(z, omega_m, w0, unused=3):
    return np.array([math.sqrt(by_names(x, omega_m, w0) ** 2) for x in z])


def wrong_in_a_batch(z, omega_m, w0):
    return by_names(z, np.mean(omega_m), w0)


class Remembering(cosmology.FlatwCDM):
    def __post_init__(self):
        super().__post_init__()
        vars(self)["power"] = 3 * (1 + self.w0)

    def de_density_scale(self, z):
        return (1 + z) ** vars(self).get("power", 3 * (1 + self.w0))


@pytest.mark.parametrize("choice", [by_names, packed, one_at_a_time, wrong_in_a_batch, cosmology.FlatwCDM, Remembering])
@pytest.mark.parametrize("survey", [union3, desi_dr2])
def test_any_way_to_write_wcdm_gives_wcdm(survey, choice):
    like, exact = survey(cosmology=choice), survey(cosmology="wcdm")
    theta = THETA[:, : len(exact.parameters)]
    assert like.parameters == exact.parameters
    assert like(theta) == pytest.approx(exact(theta), abs=1e-5)
    assert like(theta[0]) == pytest.approx(exact(theta[0]), abs=1e-5)
    assert like.fisher(theta[:2]) == pytest.approx(exact.fisher(theta[:2]), rel=1e-5)


def test_a_function_that_broadcasts_is_called_by_the_batch():
    shapes = []

    def rate(z, omega_m, w0):
        shapes.append(len(z))
        return by_names(z, omega_m, w0)

    like = union3(cosmology=rate)
    like(np.repeat(THETA[:, :2], 30, axis=0))
    assert shapes == [like.nodes + 1] * 2


def test_a_curved_astropy_class():
    like = union3(cosmology=cosmology.w0wzCDM)
    assert like.parameters == ("omega_m", "w0", "wz", "omega_k")
    theta = np.array([[0.3, -0.9, 0.1, 0.05], [0.4, -1.1, -0.3, -0.1]])
    universes = [cosmology.w0wzCDM(70, om, 1 - om - ok, w0=w0, wz=wz) for om, w0, wz, ok in theta]
    exact = [universe.distmod(like.redshift).value for universe in universes]
    assert like.predict(theta) == pytest.approx(np.array(exact), abs=1e-6)


@pytest.mark.parametrize("jump", [0.003, 0.03, 0.3, 1.0])
@pytest.mark.parametrize("survey", [union3, desi_dr2])
def test_a_sudden_change_in_w_is_resolved(survey, jump):
    def rate(z, turn):
        return np.sqrt(0.3 * (1 + z) ** 3 + 0.7 * np.maximum((1 + z) / (1 + turn), 1) ** (3 * jump))

    like = survey(cosmology=rate)
    rows = [i for i in range(len(like.data)) if survey is union3 or like.quantity[i].startswith("DM")]
    for turn in (0.1, 0.45, 1.2):
        z, found = like.redshift[rows], like.predict([turn, 100][: len(like.parameters)])[rows]
        exact = [integrate.quad(lambda x, t=turn: 1 / rate(x, t), 0, end, points=[min(turn, end)])[0] for end in z]
        distance = 10 ** (found / 5 - 5) * 70 / (1 + z) if survey is union3 else found * 1e4
        assert distance / 299792.458 == pytest.approx(exact, rel=1e-5)


def test_a_rate_that_is_not_real_or_not_positive_is_impossible():
    like = union3(cosmology=lambda z, slope: 1 + slope * z)
    assert np.isfinite(like([[1.0], [-1.0]])).tolist() == [True, False]
    assert union3(cosmology=by_names)([[-1.0, -1.0]] * 2).tolist() == [-np.inf] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cosmology": lambda z, theta: z}, "need names"),
        ({"cosmology": lambda z, om: 70 * by_names(z, om, -1)}, "must be 1 at z = 0, but it is 70"),
        ({"cosmology": lambda z, om: 1.0}, "one value for each"),
        ({"cosmology": by_names, "curvature": True}, "must take omega_k"),
        ({"cosmology": cosmology.FlatLambdaCDM, "curvature": True}, "is flat"),
        ({"cosmology": cosmology.Planck18}, "astropy class such as"),
        ({"cosmology": dict}, "must derive from"),
    ],
)
def test_misuse_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        union3(**options)([[0.3], [0.4]])
