"""How a plan reads a robot's range sensors."""

from option_zoo.base import Array, OptionZooError
from option_zoo.planning.roles import Roles, whole_entry
from option_zoo.runtime.spec.skills import SkillModel
from option_zoo.runtime.spec.spaces import ObservationSpec
from option_zoo.runtime.surroundings import RANGES, Surroundings

REACH, MEMORY = 9, 12  # In strides, beyond any great clearance; and in decisions.


def reach_of(skills: SkillModel, clearance: float) -> float:
    """The distance within which obstacles count."""
    return max(REACH * skills.stride, 3 * clearance)


def sensor_for(
    spec: ObservationSpec, roles: Roles, skills: SkillModel, rays: Array, clearance: float
) -> tuple[ObservationSpec, Surroundings]:
    """Also gives the observation a field for the ranges."""
    if (field := spec.fields.get(RANGES) or whole_entry(spec, RANGES)) is None:
        raise OptionZooError(f"rays needs the environment to observe {RANGES!r}, and it does not.")
    if field.size != len(rays):
        raise OptionZooError(
            f"rays gives {len(rays)} angles, and {RANGES!r} has {field.size} values."
        )
    if skills.frame != "body":
        raise OptionZooError(
            "rays needs options that move the robot in its own frame, as the rays do."
        )
    sensor = Surroundings(
        position=roles.position,
        heading=roles.heading,
        ranges=RANGES,
        rays=rays.tolist(),
        clearance=clearance,
        reach=reach_of(skills, clearance),
        memory=MEMORY * skills.hold,
    )
    return spec.replace(fields=spec.fields | {RANGES: field}), sensor
