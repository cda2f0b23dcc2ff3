"""A point that goes wherever its command says, under an option that a person can drive."""

import torch
from tiny_tasks import Chase

from option_zoo import COMMAND, Skill, from_policies


def driven():
    """Its environment, `Chase`, does not offer the command's key."""
    network = torch.nn.Linear(5, 2, bias=False).requires_grad_(False)
    network.weight[:] = torch.eye(2, 5)
    ranges = [(-0.5, 1), (-1, 1), (-1, 1)]
    skill = Skill(
        network,
        inputs=[COMMAND, "observation"],
        command=(0, 0, 0),
        command_ranges=ranges,
        action_scale=1,
    )
    return from_policies({"stay": skill}, Chase()).with_commands({"drive": "command"})
