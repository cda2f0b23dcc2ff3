import os

import pytest
import torch
from tiny import CORRIDOR_RECIPE

from option_zoo.training import train

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def corridor_recipe(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "corridor.toml"
    path.write_text(CORRIDOR_RECIPE)
    return path


@pytest.fixture(scope="session")
def corridor_run(corridor_recipe, tmp_path_factory):
    """The folder of a finished training run: a warm start, then FAMP."""
    out = tmp_path_factory.mktemp("run")
    train(corridor_recipe, out, progress=False)
    return out
