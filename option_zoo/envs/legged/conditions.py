"""What varies from episode to episode: physics, delay, noise and pushes."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from option_zoo.base import Schema


def _ordered(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError("give the lower end first")
    return ends


Amount = Annotated[float, Field(ge=0, le=100)]
Share = Annotated[float, Field(ge=0, lt=1)]
_ONE_OR_TWO = BeforeValidator(lambda x: (x, x) if isinstance(x, int | float) else x)
Range = Annotated[tuple[Amount, Amount], _ONE_OR_TWO, AfterValidator(_ordered)]
Mass = Annotated[float, Field(ge=-5, le=100)]
Chance = Annotated[float, Field(ge=0, le=1)]
Rise = Annotated[tuple[Chance, Chance], _ONE_OR_TWO, AfterValidator(_ordered)]
Sensor = Literal["orientation", "gyro", "joint_angles", "joint_velocities"]


class Conditions(Schema):
    """Each is drawn uniformly at a reset: within a range, or within ± one number. Units are SI.

    What is not given stays as the model has it.
    """

    friction: Range | None = None
    torsional_friction: Range | None = None
    rolling_friction: Range | None = None
    floor_friction: Range | None = None  # Against all but the feet.
    softness: Range | None = None  # The time constant of the feet's contacts.
    payload: Annotated[tuple[Mass, Mass], _ONE_OR_TWO, AfterValidator(_ordered)] = (0, 0)
    link_mass: Share = 0
    centre_of_mass: tuple[Amount, Amount, Amount] = (0, 0, 0)
    kp: Share = 0
    kd: Share = 0
    armature: Range | None = None
    damping: Range | None = None
    joint_friction: Range | None = None  # At the joints that have any.
    slope: Share = 0
    incline: Rise = (0, 0)  # The angle of a slope in a random direction.
    incline_friction: Range | None = None  # On that, in place of `friction`.
    kerbs: Rise = (0, 0)
    incline_share: Chance = 1  # Of the episodes.
    kerb_share: Chance = 1
    bumps: Annotated[float, Field(ge=0, le=0.1)] = 0
    delay: Range = (0, 0)
    noise: dict[Sensor, Amount] = Field(default_factory=dict)  # Drawn at every step.
    bias: dict[Sensor, Amount] = Field(default_factory=dict)
    push: Amount = 0  # The most that one adds to the body's velocity.
    push_interval: Annotated[float, Field(gt=0)] = 4  # On average.
