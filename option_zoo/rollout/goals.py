"""Goal environments: their own reward, and their own ending, for any goal."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, VectorEnv, VectorWrapper

from option_zoo.base import Array
from option_zoo.base.errors import Misfit
from option_zoo.rollout.introspection import AnyEnv, spaces_of
from option_zoo.runtime.spec.spaces import ObservationSpec, entries_of

KEYS = ("achieved_goal", "desired_goal")
HEADING = "heading"  # The entry that says which way the body faces.


class Goals:
    """`achieved` and `desired` are the goals' columns in the flat observation."""

    def __init__(self, env: AnyEnv, user: str, spec: ObservationSpec | None = None) -> None:
        """`user` names what needs the goals, for the error if there are none.

        `spec` is how the observation is flattened, if not whole.
        """
        space: Any = spaces_of(env)[0]
        spec = spec or ObservationSpec(entries=entries_of(space), fields={})
        entries = [next((e for e in spec.entries if e.key == key), None) for key in KEYS]
        if None in entries:
            raise Misfit(
                f"{user} needs a goal environment, whose observation is a Dict with "
                f"'achieved_goal' and 'desired_goal'. This one observes {space!s:.200}."
            )
        achieved, desired = (entry for entry in entries if entry is not None)
        if achieved.shape != desired.shape or {achieved.first, desired.first} != {None}:
            raise Misfit(
                f"{user} needs 'achieved_goal' and 'desired_goal' to be Boxes of one shape, not "
                f"{space[KEYS[0]]} and {space[KEYS[1]]}."
            )
        self.achieved, self.desired = (
            slice(spec.offset(key), spec.offset(key) + achieved.size) for key in KEYS
        )
        self._shape, self._dtype = achieved.shape, space[KEYS[0]].dtype
        reward, self._ends = (_method(env, f"compute_{name}") for name in ("reward", "terminated"))
        if reward is None:
            raise Misfit(
                f"{user} needs the environment's compute_reward(achieved_goal, desired_goal, "
                f"info), and {type(env.unwrapped).__name__} has none. Add one to it or a wrapper."
            )
        self._reward = reward

    def rewards(self, achieved: Array, desired: Array, infos: Sequence[Any]) -> Array:
        """`compute_reward` of N rows, [N]."""
        try:
            rewards = self._each(self._reward, achieved, desired, infos).astype(np.float64)
        except NotImplementedError:
            raise Misfit("The environment's compute_reward is not implemented.") from None
        if not np.isfinite(rewards).all():
            raise Misfit("compute_reward returned a value that is not finite.")
        return rewards

    def _each(
        self, function: Callable[..., Any], achieved: Array, desired: Array, infos: Sequence[Any]
    ) -> Array:
        """In one call where the function takes a batch, and otherwise row by row."""
        goals = [x.reshape(-1, *self._shape).astype(self._dtype) for x in (achieved, desired)]
        with suppress(TypeError, ValueError, IndexError, AttributeError, AssertionError):
            values = np.asarray(function(*goals, np.array(infos, object)))
            if values.shape == (len(achieved),):
                return values
        return np.reshape([function(*row) for row in zip(*goals, infos, strict=True)], -1)

    def terminated(self, achieved: Array, desired: Array, infos: Sequence[Any]) -> Array:
        if self._ends is not None:
            with suppress(NotImplementedError):
                return self._each(self._ends, achieved, desired, infos).astype(bool)
        return np.zeros(len(achieved), bool)


def _method(env: Any, name: str) -> Callable[..., Any] | None:
    """The outermost method of this name. A vector environment lends its first member's."""
    if not isinstance(env, VectorEnv):
        return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
    if hasattr(env, name):
        return getattr(env, name)
    if isinstance(env, VectorWrapper):
        return _method(env.env, name)
    if hasattr(env, "envs"):
        return _method(env.envs[0], name)
    if isinstance(env, AsyncVectorEnv) and env.call("has_wrapper_attr", name)[0]:
        # An error in a worker would close it, so the function comes here, with a copy of its env.
        with closing(env.env_fns[0]()) as member:
            try:
                ForkingPickler.dumps(method := member.get_wrapper_attr(name))
            except Exception:  # A worker could not send it, as with the Go2's simulator.
                return method
        return env.call("get_wrapper_attr", name)[0]
    return None
