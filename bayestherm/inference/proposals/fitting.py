"""Fit a mixture to weighted points: expectation–maximisation, with splits while a penalised likelihood improves."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...arrays import Array, log_sum_exp, normalise
from . import frames
from .mixture import Mixture
from .regression import Frame, fit
from .training import Training, responsibilities
from .triangular import TriangularMap

GOOD_ENOUGH = 0.04  # a divergence from the target, in nats, that is not worth the time to lower
WALL_BONUS = 0.02  # in a near tie, a fit between the walls is the one less likely to lose a tail
MOST_COMPONENTS = 96


def _best(data: Training, options: Sequence[Frame], ready: Sequence[TriangularMap] = ()) -> TriangularMap:
    fits = [(component, component.log_density(data.z)) for component in ready]
    if fits and data.misfit(fits[0][1]) < GOOD_ENOUGH / 2:
        options = options[:1]
    fits += [fit(data.z, data.weight, frame) for frame in options]
    return max(fits, key=lambda pair: data.score(pair[1], pair[0].cost) + WALL_BONUS * bool(len(pair[0].bounded)))[0]


def _step(
    mixture: Mixture, data: Training, explore: bool, hints: Sequence[TriangularMap] = (), switch: bool = False
) -> Mixture:
    """One round of expectation–maximisation. A component with too few points stays as it is."""
    responsibility, log_density = responsibilities(mixture.log_parts(data.z))
    shares, misfit = responsibility @ data.weight, data.misfit(log_density, responsibility)
    components = []
    for k in (alive := np.flatnonzero(shares > 0.3 / max(data.size, 300))):
        component, own = mixture.components[k], data.share(responsibility[k])
        if own.enough:
            options, ready = [Frame.of(component)], []
            if hints:
                gaps = component.own(np.array([h.centre for h in hints]).T) - component.centre[:, None]
                hint = hints[np.sum((component.axes @ gaps) ** 2, 0).argmin()]
                options, ready = options + [Frame(hint.axes, 1e-9)] * (len(data.z) > 3), [hint]
            if switch:
                options += frames.switched(component, own.z, own.weight, own.bounded)
            if explore and misfit[k] > GOOD_ENOUGH:
                options += frames.alternatives(own.z, own.weight, component.bounded)
            component = _best(own, options, ready)
            for _ in range(3 * (explore and misfit[k] > GOOD_ENOUGH)):
                frame = frames.aligned(component, own.z, own.weight)
                if frame is None or (better := _best(own, [frame], [component])) is component:
                    break
                component = better
        components.append(component)
    return Mixture(tuple(components), shares[alive] / shares[alive].sum())


def _cuts(component: TriangularMap, data: Training) -> list[Array]:
    """Ways to part a component's points: across its longest axis, its most two-humped one, and core from halo."""
    widest = frames.principal(data.z, data.weight, component.bounded).axes
    x = component.own(data.z)
    y = np.r_[widest @ x, x]
    y -= (y @ data.weight)[:, None]
    y /= np.sqrt(y**2 @ data.weight + 1e-200)[:, None]
    square = y * y
    skew = (square * y) @ data.weight
    humps = np.argmin(square**2 @ data.weight - skew**2)  # 1 for two points, 3 for a normal
    radius = np.log(np.sum(component.whiten(x)[0] ** 2, 0) + 1e-9)
    radius -= radius @ data.weight
    cuts = [y[j] > skew[j] / 2 for j in {0, humps}]
    return cuts + [radius > 0] * int(radius**2 @ data.weight > 2.2 / len(data.z))


def _split(component: TriangularMap, data: Training) -> Mixture | None:
    """Two components that do better than this one, if there are any."""

    def score(mixture: Mixture) -> float:
        return data.score(log_sum_exp(mixture.log_parts(data.z), 0), mixture.cost)

    def child(half: Training) -> TriangularMap:
        return _best(
            half, [frames.principal(half.z, half.weight, component.bounded)] + [Frame.of(component)] * (len(half.z) > 4)
        )

    pairs = []
    for cut in _cuts(component, data):
        halves = data.share(1.0 * cut), data.share(1.0 - cut)
        if all(half.enough for half in halves):
            pairs.append(Mixture(tuple(map(child, halves)), np.array([data.weight @ cut, data.weight @ ~cut])))
    if not pairs:
        return None
    pair = max(pairs, key=score)
    for _ in range(2):
        pair = _step(pair, data, explore=False)
    return pair if len(pair.shares) == 2 and score(pair) > score(Mixture.of(component)) + 0.005 else None


def _grow(mixture: Mixture, data: Training, tries: int) -> Mixture:
    """Try to split the components that have the most to gain."""
    responsibility, log_density = responsibilities(mixture.log_parts(data.z))
    misfit = data.misfit(log_density, responsibility)
    promise = mixture.shares * (misfit - GOOD_ENOUGH) * data.size - [1.2 * c.cost for c in mixture.components]
    parts = [Mixture.of(component) for component in mixture.components]
    for k in np.argsort(-promise)[: min(tries, MOST_COMPONENTS - len(parts))]:
        if promise[k] > 0 and (own := data.share(responsibility[k])).enough:
            parts[k] = _split(mixture.components[k], own) or parts[k]
    components = tuple(component for part in parts for component in part.components)
    return Mixture(components, np.concatenate([s * part.shares for s, part in zip(mixture.shares, parts, strict=True)]))


def _simplest(mixture: Mixture, data: Training) -> Mixture:
    """The mixture, or one component in its place if that does as well."""
    log_density = log_sum_exp(mixture.log_parts(data.z), 0)
    if data.misfit(log_density) < 3 * GOOD_ENOUGH:
        return mixture
    whole = _step(Mixture.of(mixture.components[mixture.shares.argmax()]), data, explore=True)
    return (
        whole if data.score(whole.log_parts(data.z)[0], whole.cost) > data.score(log_density, mixture.cost) else mixture
    )


def _prune(mixture: Mixture, data: Training) -> Mixture:
    """Drop components whose work the others do as well."""
    log_parts, keep = mixture.log_parts(data.z), list(range(len(mixture.shares)))
    while len(keep) > 1:
        responsibility, log_density = responsibilities(log_parts[keep])
        shares = mixture.shares[keep] / mixture.shares[keep].sum()
        rise = (1 - shares[:, None]) / np.maximum(1 - responsibility, 1e-12)  # of each weight, without component k
        second = data.weight * normalise(data.log_target - log_density)
        cost = np.array([mixture.components[k].cost for k in keep])
        harm = np.maximum(np.log(rise) @ data.weight, (rise @ second / second.sum() - 1) / 2)
        harm -= np.minimum(cost / data.size / 2, shares / 4) + 0.002
        if harm.min() > 0:
            break
        keep.pop(harm.argmin())
    return Mixture(tuple(mixture.components[k] for k in keep), mixture.shares[keep] / mixture.shares[keep].sum())


def improve(mixture: Mixture, data: Training, hints: Sequence[TriangularMap] = (), effort: int = 1) -> Mixture:
    """Refit a mixture. `hints` are ready-made components that may serve better than anything fitted."""
    mixture = _step(mixture, data, explore=len(mixture.shares) <= 4 * effort, hints=hints, switch=effort > 0)
    if effort and len(mixture.shares) > 1:  # splits made while the shape was still vague may hide a simpler whole
        mixture = _simplest(mixture, data)
    mixture = _prune(mixture, data) if effort else mixture
    for _ in range(effort + (effort > 0)):
        count = len(mixture.shares)
        mixture = _grow(mixture, data, tries=4 * effort)
        if len(mixture.shares) == count:
            break
    return _step(mixture, data, explore=False) if len(mixture.shares) > 1 and effort else mixture
