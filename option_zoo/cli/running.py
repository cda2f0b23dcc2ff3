"""`run`. `hardware` parses its flags, so that they are the same on a robot's own computer."""

import typer

from option_zoo.hardware import Connection, Driver

OWN_FLAGS = {"allow_extra_args": True, "ignore_unknown_options": True}


def run(context: typer.Context) -> None:
    """Run a controller file on a robot, or rehearse that in simulation."""
    from option_zoo.hardware.command import main

    main(context.args, "option-zoo run", _simulator)


def _simulator(connection: Connection) -> Driver:
    from option_zoo.cli.rehearsal import SimulatedGo2

    return SimulatedGo2()
