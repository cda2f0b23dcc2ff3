"""What the values of a step are called and what they mean, for controllers and their logs."""

from collections.abc import Sequence

import numpy as np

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
    actions = [name if name.startswith("action") else f"action_{name}" for name in actuators]
    taken = set(actions)
    names = [f"obs_{name}" if name in taken else name for name in names]
    return ("policy", *(names[column] for column in columns), *actions, *TAIL)


def described_runs(config: Config) -> dict[str, Sensor]:
    """For each run of the observation, in its order. A field that a wrapper changes has none."""
    spec, known = config.architecture.observation, sensors_of(config)
    found = {}
    for name, run in spec.partition().items():
        sensor, field = known.get(name, Sensor()), spec.fields.get(name)
        if name in config.robot.changed_fields or not sensor.fits(len(run)):
            sensor = Sensor()
        elif field is not None and field.order:
            sensor = sensor.reordered(np.argsort(field.order).tolist())
        found[name] = sensor
    return found
