"""It imports little, since the process that only hands out the tests runs it too."""

import os
import shutil
import signal
import tempfile

import pytest
from fake_hub import TOKEN, FakeHub

# Libraries read these as they are imported, which is after this. Child processes inherit them.
HUB, HUB_HOME = FakeHub(), tempfile.TemporaryDirectory()
os.environ.update(
    HF_ENDPOINT=HUB.url,
    HF_HOME=HUB_HOME.name,
    HF_HUB_CACHE=f"{HUB_HOME.name}/hub",
    HF_TOKEN=TOKEN,
    HF_HUB_OFFLINE="0",
    HF_HUB_DISABLE_XET="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    ORT_DISABLE_TELEMETRY="1",
    NO_PROXY="127.0.0.1",
    no_proxy="127.0.0.1",
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    MKL_NUM_THREADS="1",
)
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts by ignoring it.


@pytest.fixture
def hub():
    """An empty Hub and an empty cache."""
    HUB.clear()
    HUB.clear_cache = lambda: shutil.rmtree(os.environ["HF_HUB_CACHE"], ignore_errors=True)
    HUB.clear_cache()
    return HUB


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs `option-zoo` in an empty folder, checks its exit status, and returns what it printed."""
    from option_zoo.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert exit.value.code == status, err
        return err if status else out

    return run


@pytest.fixture
def unjudged(monkeypatch):
    """`adapt` hands back what its method made, even from a budget that is too small to check it."""
    from option_zoo.adapt.monitor import Monitor, Verdict

    monkeypatch.setattr(Monitor, "verdict", lambda self, new, *_: Verdict(new))


@pytest.fixture(scope="session")
def corridor_recipe(tmp_path_factory):
    from tiny import CORRIDOR_RECIPE

    path = tmp_path_factory.mktemp("recipe") / "corridor.toml"
    path.write_text(CORRIDOR_RECIPE)
    return path


@pytest.fixture(scope="session")
def corridor_run(corridor_recipe, tmp_path_factory):
    """The folder of a finished training run: a warm start, then FAMP."""
    from option_zoo.training import train

    out = tmp_path_factory.mktemp("run")
    train(corridor_recipe, out, progress=False)
    return out
