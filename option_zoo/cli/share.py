"""`publish`."""

from pathlib import Path
from typing import Annotated

import typer

import option_zoo
from option_zoo.cli.arguments import Json, Source, refuse_flags, report
from option_zoo.storage.folder import read_config
from option_zoo.storage.zoo import locate


def publish(
    source: Source,
    repo: Annotated[str, typer.Argument(metavar="OWNER/REPO")],
    version: Annotated[
        int | None, typer.Option(help="Default: the checkpoint's own, or 1 for a policy.")
    ] = None,
    private: Annotated[
        bool | None,
        typer.Option(
            "--private/--public",
            help="A new repo's visibility. Default: its owner's.",
            show_default=False,
        ),
    ] = None,
    onnx: Annotated[
        Path | None, typer.Option(help="A policy's exported file, to go with it.")
    ] = None,
    json: Json = False,
) -> None:
    """Upload a checkpoint or a policy to the Hugging Face Hub, and tag its version."""
    folder = locate(source)
    if read_config(folder).kind == "policy":
        published = option_zoo.load_policy(folder).push_to_hub(
            repo, version=1 if version is None else version, private=private, onnx=onnx or False
        )
    else:
        refuse_flags({"onnx": onnx}, "except for an adapted policy")
        published = option_zoo.load(folder).push_to_hub(repo, version=version, private=private)
    report({"source": published}, json, f"Published {published}")
