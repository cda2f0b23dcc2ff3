"""A policy that runs in an environment, while a person watches and steers."""

from collections import deque
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.rollout.collector import Rollout
from option_zoo.rollout.introspection import time_limit
from option_zoo.view.fields import points
from option_zoo.view.handles import goal_handle, push_handle
from option_zoo.view.pilots import Pilot
from option_zoo.view.session import TRAIL, Command, Session, trail
from option_zoo.view.stages import Stage
from option_zoo.view.timeline import timeline

SHOWN = 10.0  # The seconds that the timeline covers, within the limits below.
FEWEST_SHOWN, MOST_SHOWN = 100, 1000  # Steps.
LINGER = 1.0  # The seconds for which an episode's end stays in view.
HARDEST_PUSH = 10.0  # m/s.

_TASK = np.zeros(1, np.int64)


class _Step(NamedTuple):
    option: int
    decided: bool
    fault: bool
    success: bool
    end: bool


class Live(Session):
    """Episodes follow each other, from `seed` up.

    Once a person has set a goal or forced an option, neither the time limit nor reaching a goal
    that can be moved ends the episode.
    """

    def __init__(
        self, title: str, pilot: Pilot, env: gym.Env[Any, Any], stage: Stage, seed: int
    ) -> None:
        period = pilot.period or 1 / (env.metadata.get("render_fps") or 10)
        super().__init__(title, pilot.names, pilot.observation, period, stage)
        self._pilot, self._env, self._seed, self._limit = pilot, env, seed, time_limit(env)
        self._shown = int(np.clip(SHOWN / period, FEWEST_SHOWN, MOST_SHOWN))
        self._history: deque[_Step] = deque(maxlen=self._shown)
        self._total, self._episode = 0, 0
        self._forced: int | None = None
        self._command: Array | None = None  # For the forced option, in place of what is observed.
        self._forbidden: set[int] = set()
        self._begin()
        self._move_goal = goal_handle(env, self._run.seen[0, self.places.goal])
        self._push_body = push_handle(env)
        steerable = pilot.mask is not None and len(self.names) > 1
        offered = {
            "reset": (self._reset, True),
            "goal": (self._goal, self._move_goal),
            "push": (self._push, self._push_body),
            "force": (self._force, steerable),
            "drive": (self._drive, pilot.joysticks),
            "forbid": (self._forbid, steerable),
        }
        self.commands |= {name: command for name, (command, able) in offered.items() if able}

    def setup(self) -> dict[str, Any]:
        joysticks = [
            {"option": option, "low": each.low.tolist(), "high": each.high.tolist()}
            for option, each in self._pilot.joysticks.items()
        ]
        return super().setup() | {"unexplained": self._pilot.unexplained, "joysticks": joysticks}

    def _begin(self) -> None:
        self._run = Rollout(self._env, self._pilot, [self._seed + self._episode], _TASK)
        self._episode += 1
        self._return, self._status, self._lingered = 0.0, "", 0.0
        self._over, self._goal_was_set = False, False
        self._new_goal: Array | None = None  # Until a step has observed it.
        self._trail: deque[Array] = deque(maxlen=TRAIL)
        self._give_command()

    def step(self) -> None:
        if self._over:
            self._lingered += self.period
            if self._lingered >= LINGER or self.paused:
                self._begin()
            return
        try:
            self._advance()
        except OptionZooError as error:
            self._status, self._over, self.paused = str(error), True, True

    def _advance(self) -> None:
        run, pilot = self._run, self._pilot
        if run.time:
            decided = pilot.carry_on(run.seen, _TASK, run.option, run.memory)
        else:
            run.option, decided = pilot.start(run.seen, _TASK, run.memory), np.ones(1, bool)
        run.advance(pilot, decided)
        run.rows.clear()
        self._give_command()
        info = run.simulator.info
        success = bool(info.get("is_success", info.get("success")))
        self._over = self._ends(success, *run.simulator.flags)
        self._status = "Fault" if pilot.fault else "At the goal" if success else ""
        if self._over:
            self._status = "The episode ended" + " at the goal" * success
        option = -1 if pilot.fault else int(run.option[0])
        self._history.append(_Step(option, bool(decided[0]), pilot.fault, success, self._over))
        self._trail.append(np.append(run.seen[0, self.places.position], option))
        self._return += run.rewards[0]
        self._total, self._new_goal = self._total + 1, None

    def _ends(self, success: bool, terminated: bool, truncated: bool) -> bool:
        if self._goal_was_set or self._forced is not None:
            truncated = truncated and not (self._limit and self._run.time >= self._limit)
            terminated = terminated and not (success and self._move_goal)
        return bool(terminated or truncated)

    def _reset(self, command: Command) -> None:
        if self._history:
            self._history[-1] = self._history[-1]._replace(end=True)
        self._begin()

    def _goal(self, command: Command) -> None:
        """A goal in space keeps its height."""
        assert self._move_goal is not None
        place = _pair(command)
        if self._over:
            self._begin()
        goal = self._run.seen[0, self.places.goal].astype(float)
        goal[:2] = place
        self._move_goal(goal.copy())
        self._new_goal, self._goal_was_set, self._status = goal, True, ""

    def _push(self, command: Command) -> None:
        assert self._push_body is not None
        if np.hypot(*(velocity := _pair(command))) > HARDEST_PUSH:
            raise OptionZooError(f"A push may be of {HARDEST_PUSH:g} m/s at most.")
        self._push_body(velocity)

    def _force(self, command: Command) -> None:
        option = self._option(command)
        self._forced, self._command = option if command.on else None, None
        if command.on:
            self._forbidden.discard(option)
        self._limit_options()

    def _drive(self, command: Command) -> None:
        joystick = self._pilot.joysticks.get(command.index)
        if joystick is None or len(command.values) != len(joystick.columns):
            raise OptionZooError("That option takes no such command.")
        self._force(command.replace(on=True))
        self._command = np.clip(command.values, joystick.low, joystick.high)
        self._give_command()

    def _give_command(self) -> None:
        if self._forced is not None and self._command is not None:
            self._run.seen[0, self._pilot.joysticks[self._forced].columns] = self._command

    def _forbid(self, command: Command) -> None:
        option = self._option(command)
        forbidden = self._forbidden | {option} if command.on else self._forbidden - {option}
        if len(forbidden) == len(self.names):
            raise OptionZooError("One option must stay allowed.")
        self._forbidden = forbidden
        if self._forced in forbidden:
            self._forced = self._command = None
        self._limit_options()

    def _option(self, command: Command) -> int:
        if command.index >= len(self.names):
            raise OptionZooError("There is no such option.")
        return command.index

    def _limit_options(self) -> None:
        every = np.arange(len(self.names))
        free = ~np.isin(every, list(self._forbidden))
        self._pilot.mask = free if self._forced is None else every == self._forced

    def frame(self) -> dict[str, Any]:
        run, pilot = self._run, self._pilot
        obs = run.seen[0]
        shown = super().frame() | self.describe(obs, pilot.logits, pilot.route(obs))
        if self._new_goal is not None:
            shown["goal"] = points(self._new_goal[None])
        options, *flags = np.array(self._history, int).reshape(-1, len(_Step._fields)).T
        marks = dict(zip(_Step._fields[1:], flags, strict=True))
        path = np.reshape(self._trail, (len(self._trail), len(self.places.position) + 1))
        return shown | {
            "step": self._total,
            "where": f"Episode {self._episode}, step {run.time}, return {self._return:.4g}",
            "status": self._status,
            "option": int(options[-1]) if run.time and len(options) else -1,
            "forced": self._forced,
            "command": None if self._command is None else self._command.tolist(),
            "forbidden": sorted(self._forbidden),
            "trail": trail(path[:, :-1], path[:, -1]),
            "timeline": timeline(options, self._total - len(options), self._shown, **marks),
        }


def _pair(command: Command) -> Array:
    if len(command.values) != 2:
        raise OptionZooError(f"A {command.do} takes x and y.")
    return np.array(command.values)
