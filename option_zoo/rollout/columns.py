"""What the values of a step are called and what they mean, for controllers and their logs."""

from collections.abc import Sequence

from option_zoo.runtime.spec.config import Config
from option_zoo.runtime.spec.sensors import Sensor
from option_zoo.runtime.spec.spaces import ObservationSpec
from option_zoo.storage.zoo import sensors_of

TAIL = ("option", "decided", "fault", "reward", "terminated", "truncated")


def log_columns(
    spec: ObservationSpec, columns: Sequence[int], actuators: Sequence[str]
) -> tuple[str, ...]:
    """The header of a log that holds these columns of the flat observation, and these actions."""
    names = [f"{name}_{i}" for name, run in spec.partition().items() for i in range(len(run))]
    actions = (name if name.startswith("action") else f"action_{name}" for name in actuators)
    return ("policy", *(names[column] for column in columns), *actions, *TAIL)


def described_runs(config: Config) -> dict[str, Sensor]:
    """For each run of the observation. A wrapper may have changed what values are possible."""
    known, runs = sensors_of(config), config.architecture.observation.partition()
    found = {k: x if (x := known.get(k)) and x.fits(len(v)) else Sensor() for k, v in runs.items()}
    unranged = dict.fromkeys(("low", "high", "norm") if config.robot.wrappers else ())
    return {name: sensor.replace(**unranged) for name, sensor in found.items()}
