"""Whether these options, given a log's observations, take its actions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.logs.cutting import observations
from option_zoo.logs.damage import Damage
from option_zoo.logs.header import Names
from option_zoo.logs.tables import Table
from option_zoo.rollout.episodes import Episodes, join, with_recall
from option_zoo.runtime.actor import Actor
from option_zoo.runtime.ops import NUMPY
from option_zoo.storage.weights import Weighted

LEAST_AGREEMENT = 0.6
LEAST_ROWS, MOST_ROWS = 50, 1000
LONGEST_RUN = 200  # Steps. A row that was lost unnoticed puts a recalled state out of step.
EXACT = 0.02  # The share of the actions' variance that rounding and timing leave unexplained.

# By how the units begin: other units, and what turns them into ours.
_UNITS = {"rad": {"degrees": np.pi / 180}, "m": {"millimetres": 1e-3, "centimetres": 1e-2}}


def check_actions(
    table: Table, damage: Damage, names: Names, policy: Weighted, named: bool
) -> None:
    """Refuse a log that the options follow only in another order or unit than ours.

    Unless it is `named` as theirs, refuse one that they do not follow, even scaled or rate-limited.
    """
    if (sample := _sample(table, damage, names, policy)) is None:
        return
    if policy.config.architecture.action.choices:
        agreement = _agreement_of_choices(sample, policy)
    else:
        (wanted,) = _replayed([sample], policy)
        spread = _spread(sample, policy)
        _refuse_other_readings(table.label, sample, wanted, spread, names, policy)
        agreement = _agreement(wanted, sample, spread)
    if not named and agreement < LEAST_AGREEMENT:
        raise OptionZooError(
            f"The actions in {table.label} are not those of the options of {policy.config.name}@v"
            f"{policy.config.version}. Load the checkpoint that ran, and check the columns' order."
        )


def _sample(table: Table, damage: Damage, names: Names, policy: Weighted) -> Episodes | None:
    """The first steps of some stretches. Options that recall need those that open an episode."""
    layout = policy.config.architecture
    unusable = damage.unreadable | damage.fault | damage.final
    opening = np.diff(damage.episode, prepend=-1) > 0
    starts = opening | damage.cut | np.roll(unusable, 1)
    index = np.arange(len(table))
    start = np.maximum.accumulate(index * starts)
    usable = ~unusable
    if layout.recalled:
        opening &= table.columns.get("decided", 1) == 1
        usable &= opening[start] & (index - start < LONGEST_RUN)
    if len(rows := np.flatnonzero(usable)[:MOST_ROWS]) < LEAST_ROWS:
        return None
    lengths = np.unique(start[rows], return_counts=True)[1]
    seen = observations(table.values[rows], names, layout)
    return Episodes(
        observations=seen,
        actions=layout.action.recorded(table.values[rows, len(names.read) : -1]),
        options=table.values[rows, -1].astype(np.int64),
        decided=starts[rows],
        rewards=np.zeros(len(rows)),
        lengths=lengths,
        final_observations=seen[lengths.cumsum() - 1],
        ended_by_task=np.zeros(len(lengths), bool),
        out_of_budget=np.zeros(len(lengths), bool),
    )


def _agreement_of_choices(sample: Episodes, policy: Weighted) -> float:
    """How likely the actions are, as a share of how likely sampled ones would be."""
    seen = with_recall(sample, policy.hierarchy).observations
    odds = NUMPY.softmax(policy.hierarchy.network(NUMPY, "sub_policy")(seen, sample.options))
    taken = odds[np.arange(len(odds)), sample.actions - policy.config.architecture.action.origin]
    return float(taken.mean() / np.square(odds).sum(1).mean())


def _replayed(samples: Sequence[Episodes], policy: Weighted) -> Array:
    """The options' mean actions, [samples, N, A]."""
    every = with_recall(join(samples), policy.hierarchy)
    actor = Actor(policy.hierarchy, None)
    actions = actor.for_env(actor.act(every.observations, every.options))
    return actions.reshape(len(samples), len(samples[0].options), -1)


def _spread(sample: Episodes, policy: Weighted) -> Array:
    """The standard deviation of each actuator's sampled action, [A]."""
    low, high = policy.config.architecture.action.from_unit(np.array([[0], [1]]))
    return np.exp(policy.hierarchy.tensors["log_std"])[sample.options].mean(0) * abs(high - low)


def _agreement(wanted: Array, sample: Episodes, spread: Array) -> float:
    """The correlation of the two, as a share of what sampling would leave, in a typical actuator.

    An actuator that mostly moves at a rate limit tells nothing.
    """
    changes = abs(np.diff(sample.actions, axis=0))
    limited = (changes > 0.999 * np.quantile(changes, 0.95, axis=0)).mean(0) > 0.3
    telling = ~limited & (wanted.std(0) > 0.2 * spread + 1e-9)
    expected = wanted.std(0) / np.hypot(wanted.std(0), spread)
    shares = abs(_correlations(wanted, sample.actions)) / expected
    return float(np.median(shares[telling])) if telling.any() else 1.0


def _correlations(wanted: Array, taken: Array) -> Array:
    """Of each actuator's ranks, which a few wild values hardly change. 0 where one is constant."""
    found = np.zeros(wanted.shape[1])
    for i, pair in enumerate(zip(wanted.T, taken.T, strict=True)):
        a, b = (np.unique(values, return_inverse=True)[1] for values in pair)
        found[i] = np.corrcoef(a, b)[0, 1] if a.any() and b.any() else 0
    return found


def _refuse_other_readings(
    label: str, sample: Episodes, wanted: Array, spread: Array, names: Names, policy: Weighted
) -> None:
    """Another reading must explain the actions all but fully, and far better than ours."""

    def unexplained(wanted: Array, taken: Array) -> float:
        return float(1 - np.square(_correlations(wanted, taken)).mean())

    if (ours := unexplained(wanted, sample.actions)) < EXACT:
        return
    readings = dict(_readings(sample, names, policy))
    if not readings:
        return
    replays = dict(zip(readings, _replayed(list(readings.values()), policy), strict=True))
    shares = {name: unexplained(replays[name], readings[name].actions) for name in readings}
    best = min(shares, key=shares.__getitem__)
    sampling = np.mean(spread**2 / (spread**2 + replays[best].var(0)))
    if shares[best] < ours / 4 and shares[best] < EXACT + 1.5 * sampling:
        raise OptionZooError(
            f"{label} seems to hold {best}: only then do its actions follow from its "
            "observations. Log what the controller was given and gave, or map the columns one by "
            "one with columns=."
        )


def _readings(sample: Episodes, names: Names, policy: Weighted) -> Iterator[tuple[str, Episodes]]:
    """The sample with each of the usual mistakes undone."""
    spec = policy.config.architecture.observation
    read = set(spec.columns(*policy.config.architecture.option_fields))
    runs = {name: list(run) for name, run in spec.partition().items() if read.intersection(run)}
    runs = {name: run for name, run in runs.items() if name in names.sensors}

    def scaled(fields: list[str], factor: float) -> Episodes:
        seen = sample.observations.copy()
        seen[:, [column for name in fields for column in runs[name]]] *= factor
        return replace(sample, observations=seen)

    def reordered(fields: list[str], order: Sequence[str]) -> Episodes:
        seen, actions = sample.observations.copy(), sample.actions
        for name in fields:
            places = [order.index(element) for element in names.elements[name]]
            if name == "action":
                actions = actions[:, places]
            else:
                seen[:, runs[name]] = seen[:, runs[name]][:, places]
        return replace(sample, observations=seen, actions=actions)

    for unit, others in _UNITS.items():
        fields = [name for name in runs if str(names.sensors[name].units).split("/")[0] == unit]
        for some in _each_and_all(fields):
            for other, factor in others.items():
                yield f"{', '.join(some)} in {other}", scaled(some, factor)
    for name in (name for name in runs if names.elements[name]):
        yield f"{name} with the opposite sign", scaled([name], -1)
    alike: dict[frozenset[str], list[str]] = {}
    for name in (name for name in (*runs, "action") if len(names.elements[name]) > 1):
        alike.setdefault(frozenset(names.elements[name]), []).append(name)
    for fields in alike.values():
        observed = [name for name in fields if name != "action"]
        for order in _orders([names.elements[name] for name in fields]):
            for some in filter(None, [*_each_and_all(fields), observed]):
                if any(names.elements[name] != order for name in some):
                    text = f"{', '.join(some)} in the order {', '.join(order)}"
                    yield text, reordered(some, order)


def _each_and_all(fields: list[str]) -> list[list[str]]:
    return [[name] for name in fields] + [fields] * (len(fields) > 1)


def _orders(ours: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Those in which other software lists such elements: by name, by limb or by kind of joint."""
    elements = ours[0]
    kinds = [element.partition("_")[2] for element in elements]
    by_limb = sorted(elements, key=lambda element: element.partition("_")[0])
    by_kind = sorted(by_limb, key=lambda element: kinds.index(element.partition("_")[2]))
    others = sorted(elements), by_limb, by_kind, elements[::-1], elements[1:] + elements[:1]
    return list(dict.fromkeys([*ours, *map(tuple, others)]))
