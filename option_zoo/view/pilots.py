"""A policy and a controller file, as agents whose choices can be watched and limited."""

from collections.abc import Sequence
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from option_zoo.base import Array
from option_zoo.export.controller import Controller
from option_zoo.export.simulate import FileAgent, fit_controller
from option_zoo.rollout.agent import ActorWrapper, Agent
from option_zoo.rollout.binding import bind
from option_zoo.rollout.fitting import Accepted
from option_zoo.runtime.actor import Actor
from option_zoo.storage.weights import Weighted
from option_zoo.view.driving import Joystick, joysticks


class Pilot(Agent, Protocol):
    """`mask` flags the options that it may use, and is None if it cannot be told.

    `logits` are its own at the last decision, before the mask. `unexplained` says why it has none.
    """

    names: Sequence[str]
    period: float | None
    mask: Array | None
    logits: Array | None
    unexplained: str
    fault: bool
    joysticks: dict[int, Joystick]

    def route(self, obs: Array) -> Array | None: ...


class PolicyPilot(ActorWrapper):
    fault, unexplained = False, ""

    def __init__(
        self,
        policy: Weighted,
        env: gym.Env[Any, Any],
        rng: np.random.Generator | None,
        accepted: Accepted,
    ) -> None:
        config, hierarchy, *_ = bind(policy.config, policy.hierarchy, env, accepted=accepted)
        super().__init__(Actor(hierarchy, rng, self._steer))
        self.names: Sequence[str] = policy.option_names
        self.period = config.robot.control_period
        self.mask: Any = np.ones(self.option_count, bool)
        self.logits: Array | None = None
        self.route, self.joysticks = hierarchy.router(), joysticks(hierarchy.architecture)

    def _steer(self, seen: Array, logits: Array) -> Array:
        self.logits = logits[0].copy()
        return np.where(self.mask, logits, -np.inf)

    def memory(self, rows: int) -> Array:
        self.logits = None
        return self.actor.memory(rows)

    def start(self, seen: Array, task: Array, memory: Array) -> Array:
        return self.actor.start(seen, task, memory)

    def carry_on(self, seen: Array, task: Array, option: Array, memory: Array) -> Array:
        """An option that the mask forbids ends at once, as it does in a controller."""
        if self.mask[option[0]] or not (self.mask & self.actor.suited(seen)[0]).any():
            return self.actor.carry_on(seen, task, option, memory)
        memory[:, 0] = 0
        option[:] = self.start(seen, task, memory)
        return np.ones(1, bool)


class FilePilot(FileAgent):
    unexplained = "A controller file gives no probabilities. View its policy to see them."

    def __init__(
        self,
        controller: Controller,
        source: str,
        env: gym.Env[Any, Any],
        rng: np.random.Generator,
        accepted: Accepted,
    ) -> None:
        metadata = controller.metadata
        setup = fit_controller(metadata, env, source, accepted)
        super().__init__(controller, setup, np.zeros(1), 0, rng)
        self.names: Sequence[str] = metadata.option_names
        self.period = setup.robot.control_period
        self.mask = np.ones(self.option_count, bool) if metadata.option_mask else None
        self.logits: Array | None = None
        self.fault = False
        self.joysticks: dict[int, Joystick] = {}  # The file does not say what is a command.

    def carry_on(self, obs: Array, task: Array, option: Array, memory: Array) -> Array:
        decided = super().carry_on(obs, task, option, memory)
        self.fault = bool(self.rows.pop()[-1])
        return decided

    def route(self, obs: Array) -> None:
        return None
