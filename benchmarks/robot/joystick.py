"""The network behind the Go2's seven gaits, imported again as one commanded skill.

It tells the gaits apart by a vector that is nearly their velocity. It was trained on those seven
alone, so any other command is an interpolation.
"""

import torch
from torch import nn

import option_zoo
from option_zoo import COMMAND, GRAVITY, LAST_OUTPUT, Clock, Skill

SOURCE = "go2-famp-7opt@v2"
RANGES = [(-0.6, 1.0), (-0.4, 0.4), (-1.0, 1.0)]
SIZES = [27, 3, 12, 2, 3]  # Sensors, gravity, the last output, the clock and the command.


class Joystick(nn.Module):
    def __init__(self, policy):
        super().__init__()
        self.scale = policy.config.architecture.sub_policy.scale
        for name, value in policy.hierarchy.tensors.items():
            if name.startswith("sub_policy."):
                self.register_buffer(name.partition(".")[2], torch.tensor(value).squeeze(0))
        self.register_buffer("per_unit", torch.tensor([2.0, 4.0, 2.0]))

    def forward(self, x):
        oldest, older, now = (each.split(SIZES, 1) for each in x.split(sum(SIZES), 1))
        sensors, gravity, last, clock, command = now
        parts = [sensors, gravity, self.scale * last, clock, older[0], oldest[0]]
        parts += [older[1], oldest[1], self.scale * older[2], self.scale * oldest[2]]
        x = ((torch.cat(parts, 1) - self.mean) / self.std).clamp(-10, 10)
        vector = command * self.per_unit
        standing = 1.5 * (1 - 10 * vector.abs().sum(1, keepdim=True)).relu()
        x = x @ self.weight_0 + self.bias_0 + torch.cat([vector, standing], 1) @ self.weight_vector
        return (x.relu() @ self.weight_1 + self.bias_1).relu() @ self.weight_2 + self.bias_2


def commanded_go2():
    policy = option_zoo.load_policy(SOURCE)
    network = policy.config.architecture.sub_policy
    inputs = ["gyro", "joint_angles", "joint_velocities", GRAVITY, LAST_OUTPUT, Clock(0.48)]
    skill = Skill(
        Joystick(policy),
        inputs=[*inputs, COMMAND],
        command=(0, 0, 0),
        command_ranges=RANGES,
        history=3,
        history_order="frame",
        history_start="first",
        action_scale=network.scale,
        action_offset=network.offset,
    )
    env = option_zoo.make_env("option_zoo/Go2-v0")
    return option_zoo.from_policies({"stand": skill}, env)
