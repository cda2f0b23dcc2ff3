"""Users' own methods: the protocol that they follow, and its adapter to a `Learner`."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np
from torch import Tensor

from option_zoo.base import OptionZooError, whole_number
from option_zoo.learning.view import PolicyView
from option_zoo.methods.contract import Explorer, Learner, Task, Traits
from option_zoo.methods.settings import MethodSettings
from option_zoo.methods.update import Update
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.actor import Actor


@runtime_checkable
class Method(Protocol):
    """A method of your own, for `adapt(method=...)`. Besides `update` it may have any of these.

    - `for_task(policy, env, seed)`: what is to learn in its place, for one call. It raises an
      `OptionZooError` if the method does not fit. Logged episodes come with no `env`.
    - `episodes_per_update`: the size of each batch; by default, the checkpoint's.
    - `steer(observations, logits)`: the logits to explore with, for NumPy arrays [N, D], [N, K].
    - `stop(observations)`: [N] flags that end episodes early.
    """

    def update(self, policy: Any, episodes: Episodes) -> Mapping[str, Tensor] | Update:
        """New values for `policy.high_level_weights()`."""
        ...


class UsersLearner(Learner):
    """The method is given copies of the policy, so that it cannot touch the options.

    `usual` gives the checkpoint's own method.
    """

    def __init__(
        self,
        method: Any,
        policy: PolicyView,
        task: Task,
        seed: int,
        usual: Callable[[], MethodSettings],
    ) -> None:
        self._name, self._usual = type(method).__name__, usual
        if hasattr(method, "for_task") and not isinstance(method, type):
            method = method.for_task(_copy(policy), task.env, seed)
        if isinstance(method, type) or not isinstance(method, Method):
            raise OptionZooError(
                f"method must be a name or an object with update(policy, episodes), not {method!r}."
            )
        self._method = method

    def _hook(self, name: str) -> Any:
        return getattr(self._method, name, None)

    @property
    def traits(self) -> Traits:
        size = self._hook("episodes_per_update")
        if size is None:
            size = self._usual().episodes_per_update or 1
        size = whole_number("The method's episodes_per_update", size, 1)
        explores = bool(self._hook("steer") or self._hook("stop"))
        return Traits(self._name, size, explores=explores, guarded=False)

    def explorer(self, policy: PolicyView, rng: np.random.Generator) -> Explorer | None:
        if not self.traits.explores:
            return None
        return Explorer(Actor(policy.hierarchy, rng, self._hook("steer")), self._hook("stop"))

    def update(self, policy: PolicyView, episodes: Episodes) -> Update:
        change = self._method.update(_copy(policy), episodes)
        if isinstance(change, Update):
            return change
        if isinstance(change, Mapping) and all(isinstance(w, Tensor) for w in change.values()):
            return Update(change)
        raise OptionZooError(
            "The method's update must return tensors by name, like policy.high_level_weights(); "
            f"got {change!r:.60}."
        )


def _copy(policy: PolicyView) -> PolicyView:
    return type(policy)(policy.config, policy.hierarchy)
