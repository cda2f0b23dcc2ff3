"""Choosing the orders and the outside sources that the flags and the file call for."""

from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from option_zoo.base import OptionZooError, suggest
from option_zoo.hardware.contract import Contract
from option_zoo.hardware.driver import Body
from option_zoo.hardware.orders import Goal, Orders, Route, Say, SentGoals, Velocities
from option_zoo.hardware.pilot import getting_up_options
from option_zoo.hardware.rays import Rays
from option_zoo.hardware.senses import Feed, Senses

if TYPE_CHECKING:
    from option_zoo.hardware.ros.node import Node

LEAST_CLEARANCE = 0.15  # Metres. A file with less was made for ranges from the body's edge.
Ros = Callable[[str], "Node"]  # f(what needs it)


def choose_orders(arguments: Namespace, contract: Contract, ros: Ros, say: Say) -> Orders:
    if arguments.goal:
        if arguments.option is not None:
            raise OptionZooError("--option has no meaning with --goal.")
        return _route(arguments.goal, contract, say)
    option = next(iter(contract.commands), None) if arguments.option is None else arguments.option
    if option is not None:
        _check_alone(option, contract)
        if option not in contract.commands:
            return Orders(contract, [option])
        if (size := len(contract.commands[option].low)) != 3:
            raise OptionZooError(f"{option!r} takes {size} values, and cmd_vel gives it 3.")
        return Velocities(contract, option, ros("Following cmd_vel").subscribe_velocities())
    if contract.reads("desired_goal"):
        return SentGoals(contract, say, ros("A run with no --goal").subscribe_goals())
    return Orders(contract)


def _route(goals: list[np.ndarray], contract: Contract, say: Say) -> Route:
    if not contract.reads("desired_goal"):
        raise OptionZooError("The file does not read desired_goal, so it cannot go to --goal.")
    if any(len(goal) == 3 for goal in goals) and not contract.reads("desired_heading"):
        raise OptionZooError("The file does not read desired_heading. Give each --goal as X,Y.")
    return Route(contract, say, [Goal(goal[:2], *goal[2:]) for goal in goals])


def _check_alone(option: str, contract: Contract) -> None:
    """That it can be made the only option that runs."""
    names, getting_up = contract.option_names, getting_up_options(contract)
    if option not in names:
        raise OptionZooError(f"The file has no option {option!r}. {suggest(option, names)}")
    if option in getting_up:
        raise OptionZooError(f"{option!r} runs only after a fall, on the operator's word.")
    if not contract.option_mask and set(names) - getting_up != {option}:
        raise OptionZooError(
            f"The file chooses its own options. To run only {option!r}, export it with "
            "--option-mask."
        )


def choose_senses(arguments: Namespace, contract: Contract, body: Body, ros: Ros) -> Senses:
    poses = ranges = None
    if topic := arguments.odometry:
        poses = Feed(f"odometry on {topic}", ros("--odometry").subscribe_poses(topic), np.zeros(3))
    if (rays := _rays(arguments, contract)) is not None:
        receive = ros("A file that reads ranges").subscribe_ranges(arguments.scan, rays)
        ranges = Feed(f"scans on {arguments.scan}", receive, np.zeros(len(rays.angles)))
    return Senses(body, poses, ranges)


def _rays(arguments: Namespace, contract: Contract) -> Rays | None:
    """Those of the flags, or else those that the file states, if it is to get them from ROS."""
    if arguments.rays is not None:
        if not contract.reads("ranges"):
            raise OptionZooError("--rays has no meaning for a file that does not read ranges.")
        if arguments.ray_length is None:
            raise OptionZooError("--rays needs --ray-length: what a clear ray read in training.")
        return Rays(arguments.rays, arguments.ray_length, arguments.scanner)
    if (scan := contract.scan) is None or arguments.interface is None:
        return None
    if scan.clearance < LEAST_CLEARANCE:
        raise OptionZooError(
            f"The file keeps only {scan.clearance:.2f} m from what its ranges show, and those of "
            "a scan start at the body's centre. Plan again, with the default clearance."
        )
    return Rays(np.array(scan.rays), arguments.ray_length or scan.length, arguments.scanner)
