"""`view`."""

import os
import re
import threading
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import gymnasium as gym
import typer

import option_zoo
from option_zoo.base import OptionZooError, warn, whole_number
from option_zoo.base.paths import user_path
from option_zoo.base.process import own_settings
from option_zoo.base.seeds import evaluation_generator
from option_zoo.cli.adapting import reading
from option_zoo.cli.arguments import (
    ActionLimits,
    AllowImport,
    ControlPeriod,
    EnvArgs,
    EnvId,
    Task,
    refuse_flags,
)
from option_zoo.cli.deploy import is_controller
from option_zoo.cli.use import open_env, recorded
from option_zoo.export.controller import Controller
from option_zoo.rollout.fitting import Accepted
from option_zoo.storage.folder import CONFIG
from option_zoo.storage.zoo import is_path
from option_zoo.view.driving import with_command_keys

if TYPE_CHECKING:
    from option_zoo.view.session import Session

Opener = Callable[..., gym.Env[Any, Any]]  # f(the environment on record, **arguments)

_LOG = re.compile(r"\.(csv|tsv|txt|dat|log|tab|bag|mcap|db3)(\.\w+)?$", re.IGNORECASE)


def view(
    source: Annotated[
        str, typer.Argument(help="A checkpoint, a saved policy, an .onnx file, or a robot's log.")
    ],
    env: EnvId = None,
    env_arg: EnvArgs = None,
    task: Task = None,
    seed: int = 0,
    deterministic: Annotated[bool, typer.Option("--deterministic", help="Do not sample.")] = False,
    policy: Annotated[
        str | None, typer.Option(help="For a log: the checkpoint or saved policy that made it.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option("--columns", metavar="YOURS=OURS", help="A column or topic of the log."),
    ] = None,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Only loopback needs no secret path.")
    ] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(help="Default: the first free from 8765.")] = None,
    browser: Annotated[bool, typer.Option(help="Open the page, if there is a display.")] = True,
    control_period: ControlPeriod = None,
    action_limits: ActionLimits = None,
    allow_import: AllowImport = False,
) -> None:
    """Watch and steer a policy in the browser, or replay a robot's log."""
    if find_spec("websockets") is None:
        raise OptionZooError("view needs its extra. In the clone, run: pip install '.[view]'")
    from option_zoo.envs.rendering import has_display
    from option_zoo.view.server import listen, serve

    def announce(address: str) -> None:
        print(f"Open {address}\nPress Ctrl-C to stop.", flush=True)
        if browser and has_display():
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    with ExitStack() as stack:
        number = None if port is None else whole_number("port", port, 0, 65535)
        listener = stack.enter_context(listen(host, number))
        stack.enter_context(own_settings())

        def make(known: Any, **extra: Any) -> gym.Env[Any, Any]:
            return stack.enter_context(open_env(known, env, env_arg, task, allow_import, **extra))

        if _is_log(source):
            given: dict[str, Any] = {"deterministic": deterministic or None}
            given |= {"control-period": control_period, "action-limits": action_limits}
            refuse_flags(given, "for a log")
            named = env is not None or bool(env_arg) or task is not None
            session = _replay(user_path(source), policy, column, make, named)
        else:
            refuse_flags({"policy": policy, "columns": column}, "except for a log")
            accepted = Accepted(control_period, action_limits)
            session = _live(source, make, whole_number("seed", seed), deterministic, accepted)
        serve(session, listener, announce)


def _is_log(source: str) -> bool:
    """A file of a log's kind, or a folder that holds such files and no model."""
    path = user_path(source)
    if "://" in source or os.path.exists(path / CONFIG):  # noqa: PTH110
        return False
    if is_path(source) and os.path.isdir(path):  # noqa: PTH112
        return any(_LOG.search(each.name) for each in path.glob("*"))
    return _LOG.search(source) is not None


def _live(
    source: str, make: Opener, seed: int, deterministic: bool, accepted: Accepted
) -> "Session":
    from option_zoo.view.live import Live
    from option_zoo.view.pilots import FilePilot, Pilot, PolicyPilot
    from option_zoo.view.stages import live_stage

    rng = evaluation_generator(seed)
    pilot: Pilot
    if is_controller(source):
        controller = Controller.open(user_path(source))
        if controller.metadata.noise != "none":
            refuse_flags({"deterministic": deterministic or None}, "for a file that takes noise")
        env = _visible(partial(make, recorded(controller.metadata.simulation)))
        pilot = FilePilot(controller, source, env, rng, accepted)
    else:
        policy = option_zoo.load_policy(source)
        env = _visible(partial(make, recorded(policy.config)))
        env = with_command_keys(env, policy.config.architecture)
        pilot = PolicyPilot(policy, env, None if deterministic else rng, accepted)
    return Live(source, pilot, env, live_stage(env, pilot.observation), seed)


def _visible(make: Opener) -> gym.Env[Any, Any]:
    """It is asked for frames only if it has them, and has no MuJoCo model."""
    from option_zoo.view.shapes import simulation_of

    env = make()
    draws = "rgb_array" in env.metadata.get("render_modes", ())
    if not draws or env.render_mode is not None or simulation_of(env) is not None:
        return env
    env.close()
    return make(render_mode="rgb_array")


def _replay(
    path: Path, made_by: str | None, column: list[str] | None, make: Opener, named: bool
) -> "Session":
    """An environment only lends the robot's model, so one that was not `named` may be lacking."""
    from option_zoo.view.replay import Replay, checkpoint_of, read_log
    from option_zoo.view.stages import replay_stage

    if made_by is not None and is_controller(made_by):
        raise OptionZooError("--policy takes the checkpoint or saved policy that was exported.")
    policy = checkpoint_of(path) if made_by is None else option_zoo.load_policy(made_by)
    log = read_log(path, policy, reading(column, None)["columns"])
    env, known = None, recorded(policy.config)
    try:
        env = make(known) if known or named else None
    except OptionZooError as error:
        if named:
            raise
        warn(f"The robot is not drawn. {error}")
    return Replay(path.name, log, policy, replay_stage(env, policy.config.architecture.observation))
