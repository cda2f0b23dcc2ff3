"""`export`, and describing a controller file."""

from pathlib import Path
from typing import Annotated, Any

import typer

import option_zoo
from option_zoo.base.paths import user_path
from option_zoo.cli.arguments import Json, Source, columns, key_values, records, report, words
from option_zoo.export.controller import Controller
from option_zoo.export.metadata import Metadata

_EACH = "One number, a list in the actuators' order, or NAME=NUMBER pairs."


def is_controller(source: str) -> bool:
    return source.lower().endswith(".onnx")


def per_name(flag: str, text: str | None) -> Any:
    """ "0.5", "0.5,1,2" or "hip=0.5,knee=2"."""
    if text is None or text == "hold":
        return text
    if "=" in text:
        return key_values(words(text))
    try:
        values = [float(word) for word in text.split(",")]
    except ValueError:
        raise option_zoo.OptionZooError(
            f"{flag} takes numbers or NAME=NUMBER pairs, separated by commas; not {text!r}."
        ) from None
    return values[0] if len(values) == 1 else values


def export(
    source: Source,
    out: Annotated[Path, typer.Option(help="The .onnx file to write; or NAME.c, with NAME.h.")],
    actuators: Annotated[str | None, typer.Option(help="Their order, as in c,a,b.")] = None,
    fields: Annotated[str | None, typer.Option(help="The order of the observation.")] = None,
    drop_unread: Annotated[
        bool, typer.Option("--drop-unread", help="Leave out fields that nothing reads.")
    ] = False,
    action_scale: Annotated[str | None, typer.Option(help=_EACH)] = None,
    action_offset: Annotated[str | None, typer.Option(help=_EACH)] = None,
    max_action_change: Annotated[str | None, typer.Option(help=f"In one step. {_EACH}")] = None,
    fault_action: Annotated[str | None, typer.Option(help=f"{_EACH} Or: hold.")] = None,
    option_mask: Annotated[bool, typer.Option("--option-mask", help="Add that input.")] = False,
    noise: Annotated[str, typer.Option(help="What to sample: none, options or all.")] = "none",
    metadata: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Your own, such as gains.")
    ] = None,
    wrappers_in_controller: Annotated[
        bool,
        typer.Option(
            "--wrappers-in-controller", help="Your controller does what the wrappers did."
        ),
    ] = False,
    json: Json = False,
) -> None:
    """Write a policy as one ONNX file, or as C, for a robot's control loop."""
    policy, as_c = option_zoo.load_policy(source), out.suffix.lower() == ".c"
    (policy.export_c if as_c else policy.export_onnx)(
        out,
        actuators=None if actuators is None else words(actuators),
        fields=None if fields is None else words(fields),
        drop_unread=drop_unread,
        action_scale=per_name("--action-scale", action_scale),
        action_offset=per_name("--action-offset", action_offset),
        max_action_change=per_name("--max-action-change", max_action_change),
        fault_action=per_name("--fault-action", fault_action),
        option_mask=option_mask,
        noise=noise,
        metadata=key_values(metadata),
        wrappers_in_controller=wrappers_in_controller,
    )
    size = user_path(out).stat().st_size
    text = f"Wrote and checked {out} ({size / 1000:.0f} kB){', and its header' * as_c}."
    report({"out": str(out), "bytes": size}, json, text)


def read_metadata(source: str) -> Metadata:
    return Controller.open(user_path(source)).metadata


def describe_controller(metadata: Metadata) -> str:
    inputs = f"obs [1, {len(metadata.source_columns)}], state [1, {metadata.state_size}]"
    if metadata.option_mask:
        inputs += f", option_mask [1, {len(metadata.option_names)}]"
    if metadata.noise != "none":
        uniform, normal = metadata.uniform_noise, metadata.normal_noise
        inputs += f", noise [1, {uniform + normal}] ({uniform} uniform, then {normal} normal)"
    period = metadata.control_period
    facts = [
        [
            "controller",
            f"contract version {metadata.contract_version}, policy {metadata.policy_id}",
        ],
        ["checkpoint", f"{metadata.checkpoint}@v{metadata.checkpoint_version}"],
        ["sha256", metadata.checkpoint_sha256],
        ["control period", f"{period:g} s" if period else "unknown"],
        ["inputs", inputs],
        ["outputs", f"action [1, {len(metadata.actuators)}], next_state, option, decided, fault"],
        ["options", ", ".join(metadata.option_names)],
        *([f"posture {name}", x.describe()] for name, x in metadata.postures.items()),
        *(["your code does", name] for name in metadata.wrappers),
        *([key, str(value)] for key, value in metadata.user.items()),
    ]
    fields = [
        {
            "field": x.name,
            "offset": x.offset,
            "size": x.size,
            "read": x.read,
            "values": x.describe(),
        }
        for x in metadata.fields
    ]
    actuators = [
        {"actuator": x.name} | x.model_dump(exclude={"name", "source"}) for x in metadata.actuators
    ]
    tables = (
        records([{k: _cell(v) for k, v in row.items()} for row in x]) for x in (fields, actuators)
    )
    return "\n\n".join([columns(facts), *tables])


def _cell(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else "-" if value is None else str(value)
