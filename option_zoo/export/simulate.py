"""Driving an environment with a controller file alone, through imperfect sensors and motors."""

import csv
import io
import math
from collections import deque
from collections.abc import Mapping
from numbers import Real
from pathlib import Path

import gymnasium as gym
import numpy as np

from option_zoo.base import Array, OptionZooError, suggest, whole_number
from option_zoo.base.paths import Source, user_path
from option_zoo.base.seeds import evaluation_generator
from option_zoo.export.controller import Controller
from option_zoo.export.metadata import Metadata
from option_zoo.rollout.evaluation import Evaluation, evaluate
from option_zoo.rollout.fitting import Accepted, Setup, Trained, fit
from option_zoo.rollout.introspection import spaces_of
from option_zoo.rollout.repeats import check_repeats, counting_repeats
from option_zoo.rollout.robots import examine
from option_zoo.runtime.heads import action_of
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.spec.spaces import ObservationSpec, leaves_of
from option_zoo.storage.atomic import check_writable, write_file, writing
from option_zoo.storage.parsing import as_text


class FileAgent:
    """A controller file behind the calls with which a rollout drives an `Actor`.

    `mask` flags the options that it may use, if the file takes that input.
    """

    recalled, remember, admit = 0, None, None
    mask: Array | None = None

    def __init__(
        self,
        controller: Controller,
        setup: Setup,
        sensor_std: Array,
        delay: int,
        rng: np.random.Generator,
    ) -> None:
        self._controller, self._std, self._delay, self._rng = controller, sensor_std, delay, rng
        metadata = controller.metadata
        self.observation, self.action = setup.observation, setup.action
        self.option_count, self.for_env = len(metadata.option_names), self.action.limiter()
        made_for = metadata.simulation
        self._to_own, self._from_own = made_for.action.to_own(NUMPY), self.action.from_own(NUMPY)
        self._columns = _columns(made_for.observation, setup.observation)[metadata.source_columns]
        self._scale, self._offset, self._neutral, source = map(
            metadata.per_actuator, ("scale", "offset", "neutral", "source")
        )
        self._env_order = source.argsort()
        self.rows: list[Array] = []  # What the controller saw and did, in the order of a log.

    def memory(self, rows: int) -> Array:
        return np.zeros((rows, 0))  # The state is kept here, as a control loop keeps it.

    def start(self, obs: Array, task: Array, memory: Array) -> Array:
        self._state = self._controller.initial_state()
        self._in_flight = deque([self._neutral] * self._delay)
        option = np.zeros(1, np.int64)
        self.carry_on(obs, task, option, memory)
        return option

    def carry_on(self, obs: Array, task: Array, option: Array, memory: Array) -> Array:
        sensed = obs[:, self._columns]
        if self._std.any():
            sensed += self._std * self._rng.standard_normal(sensed.shape)
        noise = self._controller.draw_noise(self._rng)
        outputs = self._controller.step(sensed, self._state, noise, self.mask)
        self._state, option[0] = outputs.next_state, max(outputs.option.item(), 0)
        self._in_flight.append(outputs.action[0])
        self.rows.append(np.hstack([sensed, outputs.action, *outputs[2:]])[0])
        return outputs.decided[0] > 0

    def act(self, obs: Array, option: Array) -> Array:
        action = ((self._in_flight.popleft() - self._offset) / self._scale)[self._env_order]
        return self.action.recorded(self._from_own(self._to_own(action[None])))


def _columns(made_for: ObservationSpec, found: ObservationSpec) -> Array:
    """Where each value of the one flat observation lies in the other."""
    columns = np.concatenate([found.offset(e.key) + np.arange(e.size) for e in made_for.entries])
    columns[made_for.columns(*made_for.fields)] = found.columns(*made_for.fields)
    return columns


def evaluate_onnx(
    path: Source,
    env: gym.Env,
    *,
    episodes: int = 10,
    seed: int = 0,
    discount: float = 1.0,
    max_episode_steps: int | None = None,
    sensor_noise: float | Mapping[str, float] = 0.0,
    action_delay: int = 0,
    log: Source | None = None,
    control_period: float | None = None,
    action_limits: str | None = None,
) -> Evaluation:
    """Score a controller file, as `Policy.evaluate` scores a policy.

    `sensor_noise` is the standard deviation of Gaussian noise on every value, or on some fields by
    name. Actions arrive `action_delay` steps late. `log` is a new file, for `Policy.update`.
    `control_period` and `action_limits` are as for `adapt`.
    """
    controller = Controller.open(user_path(path))
    accepted = Accepted(control_period, action_limits)
    setup = fit_controller(controller.metadata, env, str(path), accepted)
    if log is not None:
        _check_log(user_path(log))
    driver = FileAgent(
        controller,
        setup,
        _sensor_std(controller.metadata, sensor_noise),
        whole_number("action_delay", action_delay),
        evaluation_generator(seed),
    )
    with counting_repeats(env) as calls:
        result = evaluate(driver, env, episodes, seed, discount, max_episode_steps)
    check_repeats(str(path), setup.robot, calls.repeats)
    if log is not None:
        batch, table = result.episodes, io.StringIO()
        writer = csv.writer(table, lineterminator="\n")
        writer.writerow(map(as_text, controller.metadata.log_columns))
        name = as_text(controller.metadata.log_id or controller.metadata.policy_id)
        for row, *end in zip(
            driver.rows, batch.rewards, batch.terminated, batch.truncated, strict=True
        ):
            writer.writerow([name, *(f"{x:.9g}" for x in (*row, *end))])
        _check_log(user_path(log))  # A robot may have begun one meanwhile.
        write_file(user_path(log), table.getvalue().encode())
    return result


def _check_log(path: Path) -> None:
    check_writable(path.parent)
    with writing(path):
        if path.exists() and path.stat().st_size:
            raise OptionZooError(f"{path} exists, and a log is never overwritten. Name a new file.")


def fit_controller(metadata: Metadata, env: gym.Env, source: str, accepted: Accepted) -> Setup:
    (observations, actions), made_for = spaces_of(env), metadata.simulation
    if not isinstance(env, gym.Env):
        raise OptionZooError("A controller file drives one robot: pass an Env, not a VectorEnv.")
    spec, head, space = made_for.observation, made_for.action, action_of(actions)
    keys = {entry.key for entry in spec.entries}
    every = [entry for _, entry, _ in leaves_of(observations) if entry]
    offered = [entry for entry in every if entry.key in keys] or every
    wanted, given = (
        sorted((e.key or "observation", e.shape) for e in each) for each in (spec.entries, offered)
    )
    drivable = head == space if head.choices else not space.choices and head.size == space.size
    if wanted != given or not drivable:
        raise OptionZooError(
            f"{source} observes {wanted} and acts in {head}, but the environment observes {given} "
            f"and acts in {space}."
        )
    elements = {
        slot.name: [slot.elements[i] for i in field.order or range(len(slot.elements))]
        for slot in metadata.fields
        if slot.elements and (field := spec.fields.get(slot.name))
    }
    read = [slot.name for slot in metadata.fields if slot.read]
    trained = Trained(source, made_for.robot, spec, head, read, elements)
    return fit(trained, examine(env), spec, space, accepted)


def _sensor_std(metadata: Metadata, noise: float | Mapping[str, float]) -> Array:
    names = [slot.name for slot in metadata.fields]
    by_field = noise if isinstance(noise, Mapping) else dict.fromkeys(names, noise)
    for name, std in by_field.items():
        if name not in names:
            raise OptionZooError(f"Unknown field {name!r} in sensor_noise. {suggest(name, names)}")
        if not isinstance(std, Real) or not 0 <= std < math.inf:
            raise OptionZooError(f"sensor_noise must be a number of at least 0, not {std!r}.")
    return np.repeat([by_field.get(n, 0.0) for n in names], [slot.size for slot in metadata.fields])
