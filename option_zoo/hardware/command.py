"""`run`: joining a file, a robot and an operator into one loop."""

import gc
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from option_zoo.base import OptionZooError
from option_zoo.base.errors import printable
from option_zoo.base.interrupts import Interrupts
from option_zoo.base.paths import user_path
from option_zoo.hardware.arguments import parse_arguments
from option_zoo.hardware.background import Background
from option_zoo.hardware.controller import open_file
from option_zoo.hardware.driver import Body, Connection
from option_zoo.hardware.link import Link
from option_zoo.hardware.log import Log, NoLog
from option_zoo.hardware.loop import Loop
from option_zoo.hardware.operator import Keyboard, Operator, Remote
from option_zoo.hardware.orders import Say
from option_zoo.hardware.pace import Lockstep, Pace, RealTime
from option_zoo.hardware.pilot import Pilot
from option_zoo.hardware.priority import real_time
from option_zoo.hardware.robots import Maker, find_driver, need_dds
from option_zoo.hardware.safety import Stop
from option_zoo.hardware.task import choose_orders, choose_senses
from option_zoo.hardware.watchdog import NoWatchdog, Watchdog
from option_zoo.hardware.wiring import Wiring

if TYPE_CHECKING:
    from option_zoo.hardware.ros.node import Node


def main(words: Sequence[str], program: str, simulator: Maker | None = None) -> None:
    """`simulator` makes the driver of `--robot sim`."""
    arguments = parse_arguments(words, program)
    if arguments.robot == "sim" and simulator is None:
        raise OptionZooError("--robot sim needs the whole package. Use: option-zoo run")
    with ExitStack() as stack:
        interrupts = stack.enter_context(Interrupts())
        timed = not (arguments.lockstep or arguments.robot == "sim")
        unprivileged = timed and not stack.enter_context(real_time())  # Before any thread starts.
        say = stack.enter_context(Background(lambda line: print(printable(line), flush=True))).put
        own_simulator = simulator if arguments.robot == "sim" else None
        loop = _assemble(arguments, own_simulator, stack, interrupts, say)
        if unprivileged:
            say("Real-time priority is not allowed, so other programs may delay the loop.")
        gc.freeze()  # A full collection would take several ticks.
        stack.callback(gc.unfreeze)
        interrupts.deferred = True
        try:
            loop.run()
        except Stop as stop:
            raise OptionZooError(f"Went passive: {stop}.") from None
        finally:
            say(loop.link.pace.report())
        say("Lay down, and went passive.")


def _assemble(
    arguments: Namespace,
    simulator: Maker | None,
    stack: ExitStack,
    interrupts: Interrupts,
    say: Say,
) -> Loop:
    """All that can be refused comes before the driver is entered, which may move the robot."""
    file = open_file(arguments.controller)
    contract, node = file.metadata, _join_ros(arguments, say)

    def ros(purpose: str) -> "Node":
        if node is None:
            raise OptionZooError(f"{purpose} needs ROS 2. Name its network with --interface.")
        return node

    orders = choose_orders(arguments, contract, ros, say)
    log = NoLog()
    if arguments.log is not None:
        log = stack.enter_context(Log(user_path(arguments.log), contract))
    connection = Connection(
        arguments.interface, arguments.domain, arguments.simulator, arguments.lockstep
    )
    driver = (simulator or find_driver(arguments.robot))(connection)
    if not isinstance(body := getattr(driver, "body", None), Body):
        raise OptionZooError(f"The driver {arguments.robot} needs a `body`, which is a Body.")
    wiring = Wiring(contract, body)
    pace = _pace(wiring.period, arguments.lockstep, simulated=simulator is not None)
    watchdog = NoWatchdog() if simulator else Watchdog(arguments.robot, connection)
    loop = Loop(
        Link(driver, pace, watchdog, interrupts),
        Pilot(file, wiring),
        wiring.rest,
        choose_senses(arguments, contract, body, ros),
        orders,
        Operator() if arguments.yes else Remote(body.buttons) if body.buttons else Keyboard(),
        say,
        log,
        seconds=arguments.seconds,
    )
    if node is not None:
        node.advertise()
        loop.publish = node.publish
    loop.check()
    stack.enter_context(watchdog)
    stack.enter_context(driver)
    return loop


def _join_ros(arguments: Namespace, say: Say) -> "Node | None":
    if arguments.interface is None:
        return None
    need_dds("--interface")
    from option_zoo.hardware.ros.node import Node

    domain = arguments.domain if arguments.ros_domain is None else arguments.ros_domain
    return Node(arguments.interface, domain, say)


def _pace(period: float, lockstep: bool, simulated: bool) -> Pace:
    if lockstep or simulated:
        return Lockstep(period, paced=not lockstep)
    return RealTime(period)
