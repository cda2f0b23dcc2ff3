"""Measuring a skill model, by holding options at random and regressing the moves on them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy  # It loads each of its parts at their first use.

from option_zoo.base import Array, OptionZooError, whole_number
from option_zoo.base.seeds import draw_seeds, generator
from option_zoo.planning.roles import Roles, as_angles, with_roles
from option_zoo.rollout.agent import ActorWrapper
from option_zoo.rollout.collector import Collector
from option_zoo.rollout.episodes import Episodes, join
from option_zoo.rollout.introspection import AnyEnv, core_attribute, layers_of
from option_zoo.rollout.robots import describe_robot
from option_zoo.rollout.simulators import width_of
from option_zoo.runtime.actor import Actor
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.skills import SkillModel
from option_zoo.runtime.spec.spaces import ObservationSpec

STEPS = 20_000  # The default budget.
DECISION_SECONDS, UNTIMED_HOLD = 0.24, 5
SWITCHING = 0.5  # The share of decisions at which the option is drawn anew.
EPISODE_DECISIONS = 30  # Few, so that a robot that has fallen over soon starts again.
LEAST_DECISIONS = 10  # For each option.
LEAST_EXPLAINED = 0.5  # The share of the squared movement that the choice of option must explain.
LAGS = np.r_[0, np.geomspace(0.05, 4, 24)]  # Those to try, in decisions.
# A decision counts so much more once its option has lasted so many. A robot's response is only
# roughly a lag, and the misfit would otherwise give a speed even to an option that stands still.
SETTLED_WEIGHT, SETTLED = 5, 3
OUTLYING = 4  # Standard deviations, beyond which a move is put down to a wall or a fall.


class _Wandering(ActorWrapper):
    """Chooses at random every `hold` steps, whatever the options' own terminations say."""

    def __init__(self, actor: Actor, among: Array, hold: int, rng: np.random.Generator) -> None:
        super().__init__(actor)
        self._among, self._hold, self._rng, self._time = among, hold, rng, 0

    def memory(self, rows: int) -> Array:
        return np.zeros((rows, 0))

    def start(self, seen: Array, task: Array, memory: Array) -> Array:
        self._time = 0
        return self._rng.choice(self._among, len(seen))

    def carry_on(self, seen: Array, task: Array, option: Array, memory: Array) -> Array:
        self._time += 1
        if due := self._time % self._hold == 0:
            switching = self._rng.random(len(seen)) < SWITCHING
            option[switching] = self._rng.choice(self._among, switching.sum())
        return np.full(len(seen), due)


def survey(
    hierarchy: Hierarchy, env: AnyEnv, steps: int, hold: int | None, seed: int
) -> tuple[SkillModel, int]:
    """`hierarchy` is bound to `env`. Also returns the steps that were taken."""
    layout, period = hierarchy.architecture, describe_robot(env).control_period
    spec, roles = with_roles(layout.observation)
    if hold is None:
        hold = max(round(DECISION_SECONDS / period), 1) if period else UNTIMED_HOLD
    hold = whole_number("hold", hold, 1, 10_000)
    least = max(2 * LEAST_DECISIONS * layout.count, width_of(env)) * hold
    collector = Collector(env, EPISODE_DECISIONS * hold, whole_number("steps", steps, least))
    rng, batches = generator(seed), []
    among = np.setdiff1d(range(layout.count), unplanned := unplanned_options(layout))
    agent = _Wandering(Actor(hierarchy, None), among, hold, rng)
    while not collector.exhausted:
        batches.append(collector.collect(agent, draw_seeds(rng, width_of(env))))
    skills = fitted(join(batches), spec, roles, layout.option_names, hold, unplanned)
    return skills.replace(radius=body_radius(env)), collector.steps


def unplanned_options(layout: Architecture) -> list[int]:
    """Those of the last resort, and those whose command is a field."""
    driven = partial(layout.sub_policy.command_field, layout=layout)
    return [i for i in range(layout.count) if i not in layout.ordinary or driven(i)]


class _Fit(NamedTuple):
    """Of some axes. `errors` are each decision's, and `usual` flags those that it rests on."""

    lag: float
    moves: Array
    errors: Array
    usual: Array
    explained: float


def fitted(
    episodes: Episodes,
    spec: ObservationSpec,
    roles: Roles,
    names: tuple[str, ...],
    hold: int,
    unplanned: Sequence[int] = (),
) -> SkillModel:
    """In the frame in which the choice of option explains more of the movement."""
    whole = episodes.time // hold < episodes.per_step(episodes.lengths // hold)
    options = episodes.options[whole][::hold]
    counts = np.bincount(options, minlength=len(names))
    counts[list(unplanned)] = LEAST_DECISIONS
    if counts.min() < LEAST_DECISIONS:
        raise OptionZooError(
            f"The option {names[counts.argmin()]!r} ran for only {counts.min()} whole decisions of "
            f"{hold} steps, and {LEAST_DECISIONS} are needed. Give more steps, or longer episodes."
        )

    def by_decision(values: Array) -> Array:
        return values[whole].reshape(-1, hold, values.shape[1]).sum(1)

    shares = {lag: by_decision(_lagged(episodes, len(names), lag)) / hold for lag in LAGS * hold}
    settled = np.all([options == np.roll(options, i + 1) for i in range(SETTLED)], 0)
    fit = partial(_fit, shares, np.where(settled, SETTLED_WEIGHT, 1)[:, None])
    ways, turns = _steps(episodes, spec, roles)
    fits = {frame: fit(by_decision(way)) for frame, way in ways.items()}
    frame = max(fits, key=lambda each: fits[each].explained)
    if (travel := fits[frame]).explained < LEAST_EXPLAINED:
        advice = "" if roles.heading else " If they move it in its own frame, observe 'heading'."
        raise OptionZooError(
            f"The choice of option explains only {travel.explained:.0%} of the movement of "
            f"{roles.position!r}, so there is no skill model. Survey on an open floor.{advice}"
        )
    turn = fit(by_decision(turns) * (frame == "body"))
    errors = np.hstack([travel.errors, turn.errors])
    usual = travel.usual & turn.usual
    chosen = [errors[usual & (options == each)] for each in range(len(names))]
    spreads = [np.sqrt(np.square(each if len(each) else errors).mean(0)) for each in chosen]
    return SkillModel(
        frame=frame,
        hold=hold,
        moves=_rounded(np.hstack([travel.moves, turn.moves])),
        spreads=_rounded(spreads),
        lags=_rounded([travel.lag, travel.lag, turn.lag]),
    ).without(unplanned)


def _steps(
    episodes: Episodes, spec: ObservationSpec, roles: Roles
) -> tuple[dict[Literal["body", "world"], Array], Array]:
    """Each step's move [T, 2] in each frame that is known, and its turn [T, 1]."""
    ends = [each.astype(float) for each in (episodes.observations, episodes.next_observations)]
    before, after = (each[:, spec.columns(roles.position)] for each in ends)
    ways: dict[Literal["body", "world"], Array] = {"world": after - before}
    if roles.heading is None:
        return ways, np.zeros((len(before), 1))
    first, last = (as_angles(each[:, spec.columns(roles.heading)]) for each in ends)
    turns = np.angle(np.exp(1j * (last - first)))
    own = ways["world"] @ (1, 1j) * np.exp(-1j * (first + turns / 2))
    ways["body"] = np.column_stack([own.real, own.imag])
    return ways, turns[:, None]


def _lagged(episodes: Episodes, count: int, lag: float) -> Array:
    """[T, K]: each option's share in the velocity of a robot that starts at rest."""
    decay, ends = lag / (1 + lag), episodes.lengths.cumsum()[:-1]
    active = np.split(np.eye(count)[episodes.options], ends)
    return np.vstack([scipy.signal.lfilter([1 - decay], [1, -decay], each, 0) for each in active])


def _fit(shares: dict[float, Array], weights: Array, moved: Array) -> _Fit:
    """Least squares at the best of the lags, done again without the outliers."""
    usual = np.ones(len(moved), bool)
    for _ in range(4):
        scale = weights * usual[:, None]
        moves = {lag: np.linalg.lstsq(scale * x, scale * moved)[0] for lag, x in shares.items()}
        errors = {lag: moved - x @ moves[lag] for lag, x in shares.items()}
        lag = min(errors, key=lambda each: np.square(scale * errors[each]).sum())
        spread = 1.5 * np.median(abs(errors[lag]), 0)  # A normal's, from its median deviation.
        usual = (abs(errors[lag]) <= OUTLYING * spread + 0.1 * abs(moves[lag]).max()).all(1)
    unexplained, total = (np.square(each[usual]).sum() for each in (errors[lag], moved))
    explained = max(1 - unexplained / total, 0) if total else 0
    return _Fit(lag, moves[lag], errors[lag], usual, float(explained))


def _rounded(values: Any) -> Any:
    return np.vectorize(lambda x: float(f"{x:.4g}") + 0)(values).tolist()


def body_radius(env: AnyEnv) -> float | None:
    """Of the circle round a MuJoCo robot in its first keyframe, or else its reference pose."""
    model = core_attribute([*layers_of(env)][-1], "model")
    if not hasattr(model, "actuator_trnid") or not (on_joints := model.actuator_trntype == 0).any():
        return None
    import mujoco

    data = mujoco.MjData(model)
    data.qpos = model.key_qpos[0] if model.nkey else model.qpos0
    mujoco.mj_kinematics(model, data)
    root = model.body_rootid[model.jnt_bodyid[model.actuator_trnid[on_joints, 0][0]]]
    own = model.body_rootid[model.geom_bodyid] == root
    offsets = (data.geom_xpos[own] - data.xpos[root])[:, :2]
    return _rounded((np.hypot(*offsets.T) + model.geom_rbound[own]).max()) if own.any() else None
