"""The flags of `run`. They need no library, since a robot's computer may have none."""

import argparse
import math
from collections.abc import Callable, Sequence
from typing import NoReturn

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.hardware.driver import LOOPBACK
from option_zoo.hardware.geometry import FARTHEST

SUMMARY = "Run a controller file on a robot, or rehearse that in simulation."
_SIGNED = ("--goal", "--rays", "--scanner")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OptionZooError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def _numbers(least: int, most: float, example: str) -> Callable[[str], Array]:
    def parse(text: str) -> Array:
        try:
            values = np.array([float(word) for word in text.split(",")])
        except ValueError:
            values = np.zeros(0)
        if not (least <= len(values) <= most and (abs(values) < FARTHEST).all()):
            raise argparse.ArgumentTypeError(f"expected numbers as in {example}, not {text!r}")
        return values

    return parse


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number above 0, not {text!r}")


def _domain(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 232):
        raise argparse.ArgumentTypeError(f"expected a whole number from 0 to 232, not {text!r}")
    return int(text)


def _parser(program: str) -> _Parser:
    parser = _Parser(program, description=SUMMARY, allow_abbrev=False)
    parser.add_argument("controller", help="an exported .onnx file")
    add = parser.add_argument_group("the robot").add_argument
    add("--robot", required=True, help="go2, sim, or MODULE:CLASS for a driver of your own")
    add("--interface", help="the network interface of the robot and of ROS 2, such as eth0")
    add("--domain", type=_domain, default=0, help="the robot's DDS domain (default: 0)")
    add = parser.add_argument_group("the task").add_argument
    add(
        "--goal",
        type=_numbers(2, 3, "2,1 or 2,1,1.57"),
        action="append",
        metavar="X,Y[,HEADING]",
        help="in the frame in which the robot starts; may be repeated. With none, goals or "
        "velocities come from ROS 2",
    )
    add("--option", metavar="NAME", help="run only this one; the file must take a mask")
    add("--seconds", type=_positive, default=math.inf, help="lie down after running for so long")
    add("--log", metavar="FILE", help="a new file, for adapt --logs")
    add = parser.add_argument_group("ROS 2").add_argument
    add("--ros-domain", type=_domain, help="its ROS_DOMAIN_ID (default: the robot's domain)")
    add("--odometry", metavar="TOPIC", help="take the pose from there, in place of the legs")
    add("--scan", metavar="TOPIC", default="scan", help="for a file that reads ranges")
    add(
        "--rays",
        type=_numbers(1, math.inf, "-0.5,0,0.5"),
        help="their angles, unless it states them",
    )
    add("--ray-length", type=_positive, metavar="METRES", help="what a clear ray reads")
    add(
        "--scanner",
        type=_numbers(3, 3, "0.2,0,0"),
        metavar="X,Y,HEADING",
        help="where it sits on the body, unless its scans are in base_link",
    )
    add = parser.add_argument_group("only on loopback, or with --robot sim").add_argument
    add("--simulator", action="store_true", help="the peer has no sport mode, remote or battery")
    add("--lockstep", action="store_true", help="send one command for each state, as 5 ms")
    add("--yes", action="store_true", help="confirm everything in the operator's place")
    return parser


def parse_arguments(words: Sequence[str], program: str) -> argparse.Namespace:
    joined: list[str] = []
    for word in words:  # argparse would take -1,2 for a flag.
        if joined and joined[-1] in _SIGNED:
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    arguments = _parser(program).parse_args(joined)
    if arguments.robot != "sim" and arguments.interface not in LOOPBACK:
        for flag in ("simulator", "lockstep", "yes"):
            if getattr(arguments, flag):
                raise OptionZooError(
                    f"--{flag} would be unsafe on a real robot. It needs --interface lo, or "
                    "--robot sim."
                )
    return arguments
