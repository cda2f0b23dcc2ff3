"""Learning any task off-policy, from whatever the observation offers."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from option_zoo.base import Array, OptionZooError, suggest
from option_zoo.base.errors import Misfit
from option_zoo.base.seeds import generator
from option_zoo.learning.hindsight import check_rewards
from option_zoo.learning.view import PolicyView
from option_zoo.methods.contract import Explorer, Learner, Task, Traits
from option_zoo.methods.general.explorer import Holding
from option_zoo.methods.general.inputs import choose_inputs, decoded, encoded
from option_zoo.methods.general.values import RUN, OptionValues
from option_zoo.methods.general.windows import SCALARS, Cutter, Store, as_windows
from option_zoo.methods.settings import MethodSettings
from option_zoo.methods.update import Update
from option_zoo.rollout.episodes import Episodes, as_seen_by, join
from option_zoo.rollout.goals import KEYS, Goals
from option_zoo.rollout.introspection import AnyEnv, time_limit
from option_zoo.rollout.simulators import width_of
from option_zoo.runtime.actor import Actor
from option_zoo.runtime.choosers import Plain
from option_zoo.runtime.geometry import Geometry
from option_zoo.runtime.hierarchy import Hierarchy, prefixed
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.spec.architecture import Architecture

DEFAULT_STEPS = 30_000
OWN_EVERY = 8  # One batch in so many is the policy's own, which shows how good it is.
ROUND = 250  # Steps between rounds of fitting.
HOLD = 4  # Steps, unless the options last a fixed number that is larger.
PASSES = 2  # Over each round's sample, whose targets cost as much as a pass.
LEAST_EPISODES = 30  # The random start also ends after so many, however short they are.
LONGEST_WAIT = 50_000  # Steps, for the reward to vary.
LEAST_REWARDS = 50  # That differ from the usual one, in logs.
REPLAYS = "real", "hindsight", "rewarded"
MOST_NUMBERS = 30_000_000  # In each.
MOST_SAVED = 2_000_000  # Of those, the latest go into the policy.
HINDSIGHT_COPIES, HINDSIGHT_REACH = 4, 100


class General(MethodSettings):
    """Learns the value of each option by Q-learning, from a replay of all that it has seen."""

    name: ClassVar[str] = "general"
    needs_bounds: ClassVar[bool] = False

    episodes_per_update: PositiveInt | None = None  # type: ignore[assignment]
    """The episodes in each batch; by default, about 150 steps' worth."""
    fields: tuple[str, ...] = ()
    """The fields that it may read; by default, all."""
    hold: int | None = Field(None, ge=1, le=1000)
    """The steps for which an exploring choice lasts at least. By default it is 4, or the options'
    fixed duration, or 1 for discrete actions."""
    discount: float | None = Field(None, gt=0, lt=1)
    """The discount for each step; by default, worked out from the episodes' length."""
    random_steps: NonNegativeInt = 1500
    """The length of the random start, which sets the scale of every input and of the reward."""
    exploration: float = Field(0.1, ge=0, le=1)
    """The share of random choices to which exploration falls."""
    hindsight_share: float = Field(0.5, ge=0, lt=1)
    """In a goal environment, the share of each batch that has a hindsight goal."""
    width: int = Field(64, ge=2, le=1024)
    """The width of the network's two hidden layers."""
    gradient_steps: PositiveInt = 40
    """The batches that are drawn for every 250 steps of the task."""
    batch_size: PositiveInt = 128
    """The transitions in each of those."""
    learning_rate: PositiveFloat = 2e-3
    """The step size of AdamW."""
    lasso: NonNegativeFloat = 0.15
    """The penalty on using an input, which silences those that do not help."""
    anneal_after: PositiveInt = 7500
    """The learning rate starts to fall after so many steps."""

    def check(self, layout: Architecture) -> None:
        """It replaces the high-level policy, so any will do."""
        for name in (name for name in self.fields if name not in layout.observation.fields):
            raise OptionZooError(
                f"Unknown field {name!r}. {suggest(name, layout.observation.fields)}"
            )

    def start(self, policy: PolicyView, task: Task, seed: int) -> Learner:
        settings = self.replace(fields=task.fields) if task.fields else self
        settings.check(policy.config.architecture)
        return QLearner(settings, policy, task.env, seed)


class QLearner(Learner):
    """Goes on from the policy's own values and replay, if it has them."""

    def __init__(
        self, settings: General, policy: PolicyView, env: AnyEnv | None, seed: int
    ) -> None:
        self._settings, self._start = settings, policy.hierarchy
        layout, state = policy.config.architecture, policy.method_state()
        self._rng = generator(seed, len(policy.config.history), 1)
        self._from_logs = env is None
        self._limit = None if env is None else time_limit(env)
        self._width = 1 if env is None else width_of(env)
        self._goals = _goals(layout, env)
        self._batch = settings.episodes_per_update or self._width
        self._rewards_vary = False  # In hindsight, or in an earlier call.
        self._waiting: list[Episodes] = []
        self._values: OptionValues | None = None
        self._steps = self._owed = 0.0
        if "schedule" in state:
            self._resume(layout, state)

    @property
    def traits(self) -> Traits:
        return Traits(
            General.name,
            self._batch,
            default_steps=DEFAULT_STEPS,
            explores=True,
            # Discrete options may need their randomness to get anywhere.
            deterministic=not self._start.architecture.action.choices,
            needs_trials=True,
            chooses_inputs=True,
            learns_without_reward=self._rewards_vary,
        )

    def explorer(self, policy: PolicyView, rng: np.random.Generator) -> Explorer | None:
        """Explores with the latest weights, which vary more than their average, the policy."""
        if (len(policy.config.history) + 1) % OWN_EVERY == 0:
            return None
        hierarchy, epsilon = self._start, 1.0
        if self._values is None:
            self._set_pace()
        elif self._values.numbers["rounds"].item():
            online = self._values.weights("online")
            hierarchy = Hierarchy(self._layout, hierarchy.tensors | prefixed("high_level", online))
            epsilon = min(1, self._settings.exploration * max(1, 3 - self._steps / 5000))
        actor = Actor(hierarchy, None if self.traits.deterministic else rng)
        return Explorer(Holding(actor, self._hold, epsilon, rng))

    def update(self, policy: PolicyView, episodes: Episodes) -> Update:
        settings, steps = self._settings, len(episodes.rewards)
        self._steps, self._owed = self._steps + steps, self._owed + steps / ROUND
        wanted = math.ceil(0.6 * ROUND * len(episodes) / steps / self._width) * self._width
        self._batch = settings.episodes_per_update or min(wanted, max(10, self._width))
        if self._values is not None:
            self._remember(self._as_it_sees(episodes))
        else:
            self._waiting.append(episodes)
            if not self._ready():
                return Update(policy.high_level_weights())
            self._begin()
        return self._fit(policy)

    def _ready(self) -> bool:
        """Whether the random start has shown enough. It waits for a sparse reward to be found."""
        waiting = self._waiting
        if self._steps < self._settings.random_steps and sum(map(len, waiting)) < LEAST_EPISODES:
            return False
        varied = any(
            x.ended_by_task.any() or (x.rewards != waiting[0].rewards[0]).any() for x in waiting
        )
        return varied or self._goals is not None or self._steps > LONGEST_WAIT

    def finish(self, policy: PolicyView) -> Update:
        """The replay goes into the policy only now, since copying it takes time."""
        if self._values is None:
            self._begin()
        self._owed = math.ceil(self._owed)
        assert self._values is not None
        change, count = self._fit(policy), MOST_SAVED // (2 * self._size + SCALARS)
        state = {name: store.latest(count) for name, store in self._stores.items() if len(store)}
        state["schedule"] = np.array([self._hold, self._discount, self._steps])
        doubt = self._too_little(self._stores["real"].latest(count)) if self._from_logs else None
        spare = {"inputs": encoded(self._layout, self._fields)}
        return replace(change, state=state | self._values.numbers, spare=spare, doubt=doubt)

    def _too_little(self, rows: Array) -> str | None:
        """Why logs, which no trial can check, are not yet enough to replace a policy."""
        pay = as_windows(rows).pay
        unusual = np.count_nonzero(pay != np.median(pay)) if len(pay) else 0
        if self._steps >= self._settings.random_steps and unusual >= LEAST_REWARDS * self._hold:
            return None
        return (
            "Adapting keeps the starting policy, since these logs have too few steps or rewards "
            "for the method 'general'. They are stored with it: log more, and update again."
        )

    def _set_pace(self) -> None:
        """A body with inertia needs a few steps to show what an option does."""
        settings, layout = self._settings, self._start.architecture
        length = self._limit or max((x.lengths.max() for x in self._waiting), default=200)
        usual = max(HOLD, layout.termination.duration or 0)
        hold = 1 if layout.action.choices else np.clip(length // 12, 1, usual).item()
        self._hold = settings.hold or hold
        # A dense reward shows soon what a choice was worth, however slow the body.
        sparse = any(x.sparse for x in self._waiting)
        horizon = 2.5 * (length * (self._pace if sparse else 1)) ** 0.5
        self._discount = settings.discount or 1 - 1 / np.clip(horizon, 20, 250)
        if layout.action.choices and not settings.discount:
            self._discount = min(self._discount, 0.97)

    @property
    def _pace(self) -> float:
        """A longer hold than the usual one stretches the wait for a reward too."""
        return max(1, self._hold / HOLD)

    def _begin(self) -> None:
        self._set_pace()
        episodes, layout = join(self._waiting), self._start.architecture
        inputs = choose_inputs(layout, episodes, self._hold, self._settings.fields)
        values = self._use(inputs.feature, inputs.fields, self._settings.width)
        episodes = self._as_it_sees(episodes)
        values.start(self._read(episodes.observations), inputs.of_body, episodes, self._rng)
        self._remember(episodes)
        self._waiting = []

    def _use(self, feature: Geometry, fields: dict[str, Any], width: int) -> OptionValues:
        layout, spec = self._start.architecture, self._start.architecture.observation
        layout = layout.replace(observation=spec.replace(fields=spec.fields | fields))
        self._values = OptionValues(
            feature, feature.size(layout), layout.count, width, layout.ordinary
        )
        self._layout = layout.replace(high_level=self._values.network, chooser=Plain())
        self._fields, self._columns = fields, self._layout.observation.columns(*feature.fields)
        self._read = feature.reader(NUMPY, self._layout)
        self._size = len(self._columns) + len(feature.trailed)
        capacity = min(1_000_000, MOST_NUMBERS // (2 * self._size + SCALARS))
        self._stores = {name: Store(self._size, capacity) for name in REPLAYS}
        return self._values

    def _as_it_sees(self, episodes: Episodes) -> Episodes:
        """The starting policy may keep other state than the new one."""
        layout, size = self._layout, self._layout.observation.size
        if episodes.observations.shape[1] == size + layout.recalled:
            return episodes
        return as_seen_by(Hierarchy(layout, self._start.tensors), episodes)

    def _resume(self, layout: Architecture, state: dict[str, Array]) -> None:
        network: Any = layout.high_level
        fields: dict[str, Any] = {}
        try:
            if "inputs" in state:  # Its last result was withheld.
                withheld = decoded(state["inputs"])
                if withheld.entries != layout.observation.entries:
                    return
                network, fields = withheld.network, withheld.fields
            hold, self._discount, self._steps = state.pop("schedule").tolist()
            numbers = self._use(network.inputs[0], fields, network.hidden[0]).numbers
            for name, store in self._stores.items():
                if name in state:
                    store.add(rows := state.pop(name))
                    sound = np.isin(as_windows(rows).option, range(layout.count)).all()
                    hold *= sound
            for name, own in numbers.items():
                own[:] = state[name].reshape(own.shape)
        except (AttributeError, LookupError, TypeError, ValueError, OptionZooError):
            hold = 0
        if not (1 <= hold <= 1000 and 0 < self._discount < 1 and self._steps >= 0):
            raise OptionZooError(
                "This policy's state is not one that the method 'general' wrote. Start again from "
                "the checkpoint."
            )
        self._hold = self._settings.hold or int(hold)
        self._rewards_vary = bool(state["scale"].item())

    def _remember(self, episodes: Episodes) -> None:
        cutter = Cutter(episodes, self._read, self._hold, self._discount)
        real, reach = cutter.real(self._beta(episodes)), int(HINDSIGHT_REACH * self._pace)
        self._stores["real"].add(rows := np.column_stack(real))
        if self._goals is None:
            self._stores["rewarded"].add(rows[cutter.leading(reach)])
        if len(real.pay) and self._hindsight_is_sound(episodes):
            assert self._goals is not None
            goal = self._goals.desired
            desired = [self._columns.index(column) for column in range(goal.start, goal.stop)]
            for _ in range(HINDSIGHT_COPIES):
                new = cutter.relabelled(real, self._goals, desired, reach, self._rng)
                self._stores["hindsight"].add(np.column_stack(new))
                self._rewards_vary |= bool(new.pay.any())

    def _beta(self, episodes: Episodes) -> Array:
        layout = self._start.architecture
        if duration := layout.termination.duration:
            return np.full(len(episodes.rewards), 1 if duration <= self._hold else 1 / duration)
        seen = episodes.next_observations
        logits = self._start.network(NUMPY, "termination")(seen, episodes.options)
        return NUMPY.sigmoid(logits[:, 0])

    def _hindsight_is_sound(self, episodes: Episodes) -> bool:
        """It is given up for good once `compute_reward` fails to explain a reward."""
        if self._goals is not None:
            desired = range(self._goals.desired.start, self._goals.desired.stop)
            with suppress(Misfit):
                check_rewards(self._goals, episodes)
                if self._settings.hindsight_share and set(desired) <= set(self._columns):
                    return True
            self._goals, self._stores["hindsight"] = None, Store(self._size, 1)
        return False

    def _fit(self, policy: PolicyView) -> Update:
        settings, values = self._settings, self._values
        real, hindsight, rewarded = self._stores.values()
        assert values is not None
        count = settings.gradient_steps * settings.batch_size
        others = int(count * settings.hindsight_share) if len(hindsight) else 0
        # The way to a rare reward is replayed more often, but only while it is rare: in a task
        # with luck in it, that makes the values too hopeful.
        rare = max(0, 0.5 - len(rewarded) / len(real)) if len(rewarded) and not others else 0
        favoured = int(count * rare)
        cooling = min(1, settings.anneal_after / self._steps)
        rounds, self._owed = divmod(self._owed, 1)
        for _ in range(int(rounds) if len(real) else 0):
            rows = np.vstack(
                [
                    real.sample(count - others - favoured, RUN, self._rng),
                    rewarded.sample(favoured, RUN, self._rng),
                    hindsight.sample(others, 1, self._rng),
                ]
            )
            order = np.vstack(
                [
                    self._rng.permutation(count).reshape(-1, settings.batch_size)
                    for _ in range(PASSES)
                ]
            )
            rate, lasso = settings.learning_rate * cooling, settings.lasso * cooling
            values.fit(as_windows(rows), order, self._discount, rate, lasso)
        return Update(values.weights("average"), {}, values.network, self._fields, Plain())


def _goals(layout: Architecture, env: AnyEnv | None) -> Goals | None:
    """None where the options read the goal: under another, they would have acted otherwise."""
    spec = layout.observation
    if env is None or any(spec.fields[name].key == KEYS[1] for name in layout.option_fields):
        return None
    with suppress(Misfit):
        return Goals(env, "Hindsight", spec)
    return None
