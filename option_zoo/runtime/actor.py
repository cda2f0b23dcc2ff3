"""The call-and-return step: end the active option or not, choose another if so, and act.

All acting in Python runs this: `predict` as one call, and rollouts piece by piece.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from option_zoo.base import Array
from option_zoo.runtime.fused import FusedStep
from option_zoo.runtime.hierarchy import Hierarchy, Parts
from option_zoo.runtime.ops import NUMPY, Given, Sampled
from option_zoo.runtime.restrictions import suited_options
from option_zoo.runtime.spec.ops import Function

Steer = Callable[[Array, Array], Array]
# For ending, choosing and acting. Each is deterministic where it has None.
Noises = tuple[Sampled | Given | None, Sampled | Given | None, Sampled | Given | None]


def always(option: int) -> Steer:
    """Steering that chooses one option whatever the high-level policy says."""
    return lambda obs, logits: np.where(np.arange(logits.shape[1]) == option, logits, -np.inf)


def given(draws: Any, columns: Callable[[range], Function], width: int) -> Noises:
    """From a row of draws: one to end, one to choose, and any others to act."""
    runs = range(1), range(1, 2), range(2, width)
    end, choice, action = (Given(columns(run)(draws)) if width and run else None for run in runs)
    return end, choice, action


class Actor:
    """Acts for a batch of episodes. With no `rng` it is deterministic.

    The hierarchy may hold one high-level policy for each `task`, and `steer` may change their
    logits. `memory` is the state of the termination and the chooser, and is changed in place.
    """

    def __init__(
        self, hierarchy: Hierarchy, rng: np.random.Generator | None, steer: Steer | None = None
    ) -> None:
        layout, self._parts = hierarchy.architecture, Parts(NUMPY, hierarchy)
        self.observation, self.action = layout.observation, layout.action
        self.option_count, self.for_env = layout.count, layout.action.limiter()
        self.recalled, self.remember = layout.recalled, self._parts.remember
        self.state_size, self._steer = layout.state_size, steer
        self._own = self.state_size - self.recalled
        fusable = layout.sub_policy.frozen and rng is None and not layout.action.choices
        self._fused = FusedStep(hierarchy) if fusable else None
        # The steps for which an option is sure to last.
        self._duration = 0 if layout.restricts else layout.termination.duration or 0
        self._width, self.ordinary = layout.action.width, np.array(layout.ordinary)
        self._suited = suited_options(NUMPY, layout) if layout.restricts else None
        self.admit = self._admit if layout.restricts else None
        self._noise: Noises = (None if rng is None else Sampled(rng),) * 3

    def memory(self, rows: int) -> Array:
        return np.zeros((rows, self._own - 1), np.float32)

    def start(self, seen: Array, task: Array, memory: Array, noise: Any = None) -> Array:
        """The options chosen in these states."""
        steer = _as_it_is if self._steer is None else partial(self._steer, seen)
        if self._parts.allowed is not None:
            steer = partial(self._restricted, self._parts.allowed, seen, steer)
        logits, noise = self._parts.logits(seen, task), noise or self._noise[1]
        chosen, state = self._parts.choose(seen, logits, before := memory[:, 1:], steer, noise)
        if state is not before:
            before[:] = state
        return chosen.flatten()

    def _restricted(self, allowed: Function, seen: Array, steer: Function, logits: Array) -> Array:
        """Steering is obeyed, unless it leaves no option that can run."""
        if steer is not _as_it_is:
            steered = steer(logits)
            possible = (self.suited(seen) & (steered > -np.inf)).any(1, keepdims=True)
            logits = np.where(possible, steered, logits)
        return np.where(allowed(seen, logits > -np.inf), logits, -np.inf)

    def ends(self, seen: Array, option: Array, memory: Array) -> Array:
        """The rows in which the option ends after a step."""
        ends, progress = self._parts.ends(seen, option, before := memory[:, :1], self._noise[0])
        if progress is not before:
            before[:] = progress
        if self._parts.allowed is None:
            return ends.ravel()
        barred = ~self._parts.allowed(seen)[np.arange(len(seen)), option]
        before[barred] = 0
        return ends.ravel() | barred

    def suited(self, seen: Array) -> Array:
        """Flags [N, options] for those that can run in these states."""
        every = np.ones((len(seen), self.option_count), bool)
        return every if self._suited is None else self._suited(seen)

    def _admit(self, seen: Array, task: Array, option: Array) -> Array:
        """Replaces the options in `option` that cannot run where another can, and flags them."""
        suited = self.suited(seen)
        barred = ~suited[np.arange(len(seen)), option] & suited.any(1)
        self._replace(barred, seen, task, option, self.memory(len(seen)))
        return barred

    def carry_on(self, seen: Array, task: Array, option: Array, memory: Array) -> Array:
        """`ends`, with the options that ended replaced in `option`."""
        ends = self.ends(seen, option, memory)
        if len(ends) > 1:
            self._replace(ends, seen, task, option, memory)
        elif ends[0]:
            option[0] = self.start(seen, task, memory)[0]
        return ends

    def resume(self, seen: Array, task: Array, option: Array, memory: Array) -> Array:
        """`carry_on`, where an option of −1 marks the start of an episode."""
        if not np.count_nonzero(fresh := option < 0):
            return self.carry_on(seen, task, option, memory)
        option[fresh] = 0
        decided = self.carry_on(seen, task, option, memory) | fresh
        memory[fresh] = 0
        self._replace(fresh, seen, task, option, memory)
        return decided

    def _replace(self, rows: Array, seen: Array, task: Array, option: Array, memory: Array) -> None:
        if rows.any():
            theirs, noise = memory[rows], self._noise[1]
            option[rows] = self.start(seen[rows], task[rows], theirs, noise and noise.at(rows))
            memory[rows] = theirs

    def act(self, seen: Array, option: Array) -> Array:
        """Each option's action, not yet within the limits."""
        return self.limit_rate(seen, self.wish(seen, option), option)

    def wish(self, seen: Array, option: Array) -> Array:
        """The same, before any limit on its rate."""
        outputs = self._parts.sub_policy(seen, option)
        return self.action.recorded(self._parts.act(outputs, option, self._noise[2]))

    def limit_rate(self, seen: Array, action: Array, option: Array) -> Array:
        return self._parts.limit_rate(seen, action, option[:, None])

    def step(self, obs: Array, state: Array, noise: Noises | None = None) -> tuple[Array, Array]:
        """The environment's actions, and which were decisions. Changes `state` in place."""
        if noise is not None:  # On a copy, since threads may share an actor.
            actor = object.__new__(type(self))
            vars(actor).update(vars(self), _noise=noise)
            return actor.step(obs, state)
        if self._fused is not None and len(obs) == 1:
            return self._step_one(self._fused, obs, state)
        seen = obs if self.remember is None else np.hstack([obs, state[:, self._own :]])
        option, task = state[:, 0].astype(np.intp) - 1, np.zeros(len(obs), np.intp)
        decided = self.resume(seen, task, option, state[:, 1 : self._own])
        action, state[:, 0] = self.act(seen, option), option + 1
        if self.remember is not None:
            state[:, self._own :] = self.remember(seen, as_columns(action), option[:, None])
        return self.for_env(action), decided

    def _step_one(self, fused: FusedStep, obs: Array, state: Array) -> tuple[Array, Array]:
        option, progress = int(state.item(0)) - 1, state.item(1) + 1
        if option >= 0 and progress < self._duration:
            state[0, 1], decided = progress, np.zeros(1, bool)
        else:
            seen, active = np.concatenate([obs, state[:, self._own :]], 1), np.array([option])
            decided = self.resume(seen, np.zeros(1, np.intp), active, state[:, 1 : self._own])
            option = active.item()
            state[0, 0] = option + 1
        noise: Any = self._noise[2]
        result = (
            fused(option, obs, state) if noise is None else fused(option, obs, state, noise.values)
        )
        state[:, self._own :] = result[:, self._width :]
        return self.for_env(self.action.recorded(result[:, : self._width])), decided


def as_columns(actions: Array) -> Array:
    return actions.reshape(len(actions), -1).astype(np.float32)


def _as_it_is(logits: Array) -> Array:
    return logits
