"""Learning any task off-policy, from whatever the observation offers."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from option_zoo.base import Array, OptionZooError, suggest
from option_zoo.base.seeds import generator
from option_zoo.learning.hindsight import check_rewards
from option_zoo.learning.view import PolicyView
from option_zoo.methods.general.explorer import Holding
from option_zoo.methods.general.inputs import choose_inputs
from option_zoo.methods.general.values import RUN, OptionValues
from option_zoo.methods.general.windows import SCALARS, Cutter, Store, as_windows
from option_zoo.methods.protocol import Update
from option_zoo.methods.settings import MethodSettings
from option_zoo.methods.trials import Trials
from option_zoo.rollout.episodes import Episodes, join, with_recall
from option_zoo.rollout.goals import KEYS, Goals
from option_zoo.rollout.introspection import AnyEnv, time_limit
from option_zoo.runtime.actor import Actor
from option_zoo.runtime.choosers import Plain
from option_zoo.runtime.geometry import Geometry
from option_zoo.runtime.hierarchy import Hierarchy, prefixed
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.spec.architecture import Architecture

ROUND = 250  # Steps between rounds of fitting.
HOLD = 4  # Steps, unless the options last a fixed number that is larger.
PASSES = 2  # Over each round's sample, whose targets cost as much as a pass.
LEAST_EPISODES = 30  # The random start also ends after so many, however short they are.
LONGEST_WAIT = 50_000  # Steps, for the reward to vary.
REPLAYS = "real", "hindsight", "rewarded"
MOST_NUMBERS = 30_000_000  # In each.
MOST_SAVED = 2_000_000  # Of those, the latest go into the policy.
HINDSIGHT_COPIES, HINDSIGHT_REACH = 4, 100


class General(MethodSettings):
    """`hold` and `discount` are worked out from the task where they are not given."""

    default_steps: ClassVar[int] = 30_000
    needs_bounds: ClassVar[bool] = False

    episodes_per_update: PositiveInt | None = None  # type: ignore[assignment]
    fields: tuple[str, ...] = ()
    hold: int | None = Field(None, ge=1, le=1000)
    discount: float | None = Field(None, gt=0, lt=1)
    random_steps: NonNegativeInt = 1500
    exploration: float = Field(0.1, ge=0, le=1)
    hindsight_share: float = Field(0.5, ge=0, lt=1)
    width: int = Field(64, ge=2, le=1024)
    gradient_steps: PositiveInt = 40
    batch_size: PositiveInt = 128
    learning_rate: PositiveFloat = 2e-3
    lasso: NonNegativeFloat = 0.15
    anneal_after: PositiveInt = 7500

    def check(self, layout: Architecture) -> None:
        """It replaces the high-level policy, so any will do."""
        for name in (name for name in self.fields if name not in layout.observation.fields):
            raise OptionZooError(
                f"Unknown field {name!r}. {suggest(name, layout.observation.fields)}"
            )

    def reading(self, fields: tuple[str, ...]) -> Self:
        return self.replace(fields=fields)

    def _learner(self, policy: PolicyView, env: AnyEnv | None, seed: int) -> "QLearner":
        return QLearner(self, policy, env, seed)


class QLearner:
    """Goes on from the policy's own values and replay, if it has them."""

    reads_goal = True

    def __init__(
        self, settings: General, policy: PolicyView, env: AnyEnv | None, seed: int
    ) -> None:
        self._settings, self._start = settings, policy.hierarchy
        layout, state = policy.config.architecture, policy.method_state()
        self._rng = generator(seed, len(policy.config.history), 1)
        self._limit = None if env is None else time_limit(env)
        self._width, self._goals = getattr(env, "num_envs", 1), _goals(layout, env)
        self.episodes_per_update = settings.episodes_per_update or self._width
        self.trials = Trials(every=8, deterministic=not layout.action.choices)
        self.other_rewards: set[float] = set()
        self._waiting: list[Episodes] = []
        self._values: OptionValues | None = None
        self._steps = self._owed = 0.0
        self._chasing = False  # What moves would get away during a long choice.
        if "schedule" in state:
            self._resume(layout, state)

    def wrap_agent(self, actor: Actor, rng: np.random.Generator) -> Holding:
        """Explores with the latest weights, which vary more than their average, the policy."""
        hierarchy, epsilon = self._start, 1.0
        if self._values is None:
            self._set_pace()
        elif self._values.numbers["rounds"].item():
            online = self._values.weights("online")
            hierarchy = Hierarchy(self._layout, hierarchy.tensors | prefixed("high_level", online))
            epsilon = min(1, self._settings.exploration * max(1, 3 - self._steps / 5000))
        # Discrete options may need their randomness to get anywhere.
        actor = Actor(hierarchy, None if self.trials.deterministic else rng)
        return Holding(actor, self._hold, epsilon, self._chasing, rng)

    def update(self, policy: PolicyView, episodes: Episodes) -> Update:
        settings, steps = self._settings, len(episodes.rewards)
        self._steps, self._owed = self._steps + steps, self._owed + steps / ROUND
        wanted = math.ceil(0.6 * ROUND * len(episodes) / steps / self._width) * self._width
        self.episodes_per_update = settings.episodes_per_update or min(wanted, max(10, self._width))
        if self._values is not None:
            self._remember(self._with_trails(episodes))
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
        return replace(change, state=state | self._values.numbers)

    def _set_pace(self) -> None:
        """A body with inertia needs a few steps to show what an option does."""
        settings, layout = self._settings, self._start.architecture
        length = self._limit or max((x.lengths.max() for x in self._waiting), default=200)
        usual = max(HOLD, layout.termination.duration or 0)
        hold = 1 if layout.action.choices else np.clip(length // 12, 1, usual).item()
        self._hold = self._hurried(settings.hold or hold)
        # A dense reward shows soon what a choice was worth, however slow the body.
        sparse = any(x.sparse for x in self._waiting)
        horizon = 2.5 * (length * (self._pace if sparse else 1)) ** 0.5 / (1 + self._chasing)
        self._discount = settings.discount or 1 - 1 / np.clip(horizon, 20, 250)
        if layout.action.choices and not settings.discount:
            self._discount = min(self._discount, 0.97)

    def _hurried(self, hold: int) -> int:
        return math.ceil(hold / (1 + self._chasing))

    @property
    def _pace(self) -> float:
        """A longer hold than the usual one stretches the wait for a reward too."""
        return max(1, self._hold / HOLD)

    def _begin(self) -> None:
        self._set_pace()
        episodes, layout = join(self._waiting), self._start.architecture
        inputs = choose_inputs(layout, episodes, self._hold, self._settings.fields)
        if inputs.feature.trailed:
            self._chasing = True
            self._set_pace()
            inputs = choose_inputs(layout, episodes, self._hold, self._settings.fields)
        values = self._use(inputs.feature, inputs.fields, self._settings.width)
        episodes = self._with_trails(episodes)
        values.start(self._read(episodes.observations), inputs.of_body, episodes, self._rng)
        self._remember(episodes)
        self._waiting = []

    def _use(self, feature: Geometry, fields: dict[str, Any], width: int) -> OptionValues:
        layout, spec = self._start.architecture, self._start.architecture.observation
        layout = layout.replace(observation=spec.replace(fields=spec.fields | fields))
        self._values = OptionValues(feature, feature.size(layout), layout.count, width)
        self._layout = layout.replace(high_level=self._values.network, chooser=Plain())
        self._fields, self._columns = fields, self._layout.observation.columns(*feature.fields)
        self._read = feature.reader(NUMPY, self._layout)
        self._size = len(self._columns) + len(feature.trailed)
        self._chasing = bool(feature.trailed)
        capacity = min(1_000_000, MOST_NUMBERS // (2 * self._size + SCALARS))
        self._stores = {name: Store(self._size, capacity) for name in REPLAYS}
        return self._values

    def _with_trails(self, episodes: Episodes) -> Episodes:
        """The starting policy's episodes lack the trails that the new one keeps."""
        layout, size = self._layout, self._layout.observation.size
        if episodes.observations.shape[1] == size + layout.recalled:
            return episodes
        first, final = episodes.observations[:, :size], episodes.final_observations[:, :size]
        bare = replace(episodes, observations=first, final_observations=final)
        return with_recall(bare, Hierarchy(layout, self._start.tensors))

    def _resume(self, layout: Architecture, state: dict[str, Array]) -> None:
        network: Any = layout.high_level
        try:
            hold, self._discount, self._steps = state.pop("schedule").tolist()
            numbers = self._use(network.inputs[0], {}, network.hidden[0]).numbers
            for name, store in self._stores.items():
                if name in state:
                    store.add(rows := state.pop(name))
                    sound = np.isin(as_windows(rows).option, range(layout.count)).all()
                    hold *= sound
            for name, own in numbers.items():
                own[:] = state[name].reshape(own.shape)
        except (AttributeError, LookupError, TypeError, ValueError):
            hold = 0
        if not (1 <= hold <= 1000 and 0 < self._discount < 1 and self._steps >= 0):
            raise OptionZooError(
                "This policy's state is not one that the method 'general' wrote. Start again from "
                "the checkpoint."
            )
        self._hold = self._hurried(self._settings.hold or 0) or int(hold)
        self.other_rewards = {0.0, state["scale"].item()}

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
                self.other_rewards |= {new.pay.min(initial=0), new.pay.max(initial=0)}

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
            with suppress(OptionZooError):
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
    with suppress(OptionZooError):
        return Goals(env, "Hindsight", spec)
    return None
