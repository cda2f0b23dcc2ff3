"""What every method of ours has: validated settings, from which `adapt` gets a learner."""

from typing import TYPE_CHECKING, ClassVar

from pydantic import PositiveInt

from option_zoo.errors import OptionZooError
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.robot import AnyEnv
from option_zoo.schema import Schema

if TYPE_CHECKING:
    from option_zoo.methods import Learner
    from option_zoo.policy import Policy


class Settings(Schema):
    # Whether the policy holds all that the method knows, so that two calls equal one.
    resumable: ClassVar[bool] = False

    episodes_per_update: PositiveInt = 4

    def check(self, model: OptionsModel) -> None:
        """Refuse a model that the method cannot adapt."""
        if model.graph is not None:
            raise OptionZooError(
                "This policy follows a graph of places, which only the method 'graph' can extend. "
                "For another method, start again from the checkpoint."
            )

    def begin(self, policy: "Policy", env: AnyEnv | None, seed: int) -> "Learner":
        """What is to update `policy`. Logged episodes come with no `env`."""
        raise NotImplementedError
