"""The C controller, built and run as a user's program would."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from c_harness import STRICT, build, largest_difference
from foreign import box_env, mlp
from tiny import KINDS, Corridor, left_and_right
from torch import nn

import option_zoo
from option_zoo import LAST_OUTPUT, OptionZooError, OptionZooWarning, Policy, Skill
from option_zoo.export.c import write
from option_zoo.export.c.compiled import find_compiler
from option_zoo.runtime.hierarchy import Hierarchy

pytestmark = pytest.mark.skipif(not find_compiler(), reason="There is no C compiler.")
EVERYTHING = {"noise": "all", "option_mask": True, "fault_action": "hold"}


@pytest.mark.filterwarnings("ignore::option_zoo.OptionZooWarning")
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("continuous", EVERYTHING | {"max_action_change": 0.5, "action_scale": -2}),
        pytest.param("tabular", EVERYTHING, marks=pytest.mark.slow),
    ],
)
def test_c_equals_onnx(kind, settings, tmp_path):
    env, options = KINDS[kind]()
    assert largest_difference(options.adapt(env, episodes=0), tmp_path, **settings) < 1e-4


@pytest.mark.filterwarnings("ignore::option_zoo.OptionZooWarning")
@pytest.mark.slow
def test_so_does_a_maze_policy_with_its_routes(tmp_path):
    maze = option_zoo.make_env("AntMaze_UMaze-v5")
    policy = option_zoo.load("antmaze-v5-famp-4opt").adapt(maze, steps=900, progress=False)
    assert largest_difference(policy, tmp_path, drop_unread=True) < 1e-4


@pytest.mark.slow
def test_so_do_imported_options_under_the_general_method(tmp_path, unjudged):
    skills = {
        "a": Skill(
            mlp(14, 8, 2, activation=nn.GELU),
            inputs=[slice(None), LAST_OUTPUT],
            history=2,
            history_order="frame",
        ),
        "b": nn.Sequential(nn.LayerNorm(5), mlp(5, 4, 2)),
    }
    options = option_zoo.from_policies(skills, box_env(), duration=2)
    policy = options.adapt(box_env(), steps=1000, progress=False)
    assert largest_difference(policy, tmp_path) < 1e-4


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c")
    policy = left_and_right().adapt(Corridor(), episodes=0)
    policy.export_c(folder / "left.c", metadata={"note": "*/ é ??/\n#error"})
    option_zoo.load_policy("antmaze-famp-3opt").export_c(folder / "ant.c")
    return policy, folder


def test_two_controllers_link_and_need_nothing_but_libm(pair):
    _, folder = pair
    text = '#include "left.h"\n#include "ant.h"\n'
    text += "int main(void) { return ANT_FIELD_HEIGHT_OFFSET - 2; }"
    (folder / "both.c").write_text(text + "\n")
    assert build(folder, *STRICT, "both.c", "left.c", "ant.c", "-o", "both").stderr == ""
    subprocess.run([folder / "both"], check=True)
    header = (folder / "ant.h").read_text()
    for line in (
        "CONTROL_PERIOD 0.025f",
        "ACTUATOR_HIP_1 2",
        "ORIENTATION_OFFSET 3 /* w x y z; unit",
    ):
        assert line in header
    if shutil.which("nm"):
        build(folder, "-c", "-fno-stack-protector", "-fno-pie", "ant.c")
        symbols = re.findall(
            r"(\w) _?(\w+)$", subprocess.check_output(["nm", folder / "ant.o"], text=True), re.M
        )
        assert {name for kind, name in symbols if kind in "TRDBCdb"} == {"ant_reset", "ant_step"}
        assert all(
            re.fullmatch(r"mem\w+|[a-z]+f|.*memcpy_chk", x) for kind, x in symbols if kind == "U"
        )


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_it_refuses_a_build_that_would_drop_its_fault_checks(flag, pair):
    assert "would remove the fault checks" in build(pair[1], flag, "-c", "left.c").stderr


def test_names_and_the_users_own_files(pair, tmp_path):
    (tmp_path / "mine.h").write_text("int mine;")
    for name, message in (
        ("my-robot.c", "identifier"),
        ("math.c", "header"),
        ("stddef.c", "header"),
        ("Time.c", "header"),
        ("error.c", "header"),
        ("mine.c", "mine.h exists"),
    ):
        with pytest.raises(OptionZooError, match=message):
            pair[0].export_c(tmp_path / name)
    assert [each.name for each in tmp_path.iterdir()] == ["mine.h"]


def test_a_failure_leaves_the_earlier_pair(pair, tmp_path, monkeypatch):
    before = {name: (pair[1] / name).read_bytes() for name in ("left.c", "left.h")}
    for name, data in before.items():
        (tmp_path / name).write_bytes(data)
    real = write.write_file

    def full(path, data):
        if path.suffix == ".c":
            raise OptionZooError("The disk is full.")
        real(path, data)

    monkeypatch.setattr(write, "write_file", full)
    with pytest.raises(OptionZooError, match="full"):
        pair[0].export_c(tmp_path / "left.c", noise=True)
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == before


def test_a_wrong_translation_is_caught_and_no_compiler_is_said(pair, cli, tmp_path, monkeypatch):
    source = write.source
    monkeypatch.setattr(write, "source", lambda *given: source(*given).replace("tanhf", "sinf"))
    pair[0].save(tmp_path / "p")
    assert "failed its check" in cli("export", "./p", "--out", "a.c", status=1)
    monkeypatch.setattr(write, "find_compiler", lambda: None)
    with pytest.warns(OptionZooWarning, match="no C compiler"):
        pair[0].export_c(tmp_path / "b.c")
    assert sorted(each.name for each in tmp_path.glob("*.*")) == ["b.c", "b.h"]


@pytest.fixture
def unbuilt(monkeypatch, tmp_path):
    """Exports with no compiler, and gives the two texts."""
    monkeypatch.setattr(write, "find_compiler", lambda: None)

    def export(policy):
        with pytest.warns(OptionZooWarning, match="no C compiler"):
            policy.export_c(tmp_path / "robot.c")
        return [(tmp_path / f"robot.{x}").read_text(encoding="utf-8") for x in "ch"]

    return export


def test_names_in_any_script_stay_in_the_header(unbuilt, tmp_path):
    skills = {name: nn.Linear(5, 2) for name in ("走る", "歩く", "a*/b\u202e", "1")}
    header = unbuilt(option_zoo.from_policies(skills, box_env()).adapt(box_env(), episodes=0))[1]
    assert re.findall(r"OPTION_INDEX_(.*)", header) == [
        "0 0 /* 走る */",
        "1_1 1 /* 歩く */",
        "A_B 2 /* a_/b<U+202E> */",
        "1 3",
    ]
    assert build(tmp_path, *STRICT, "-fsyntax-only", "robot.c").stderr == ""


@pytest.mark.parametrize("level", ["-O0", pytest.param("-O2", marks=pytest.mark.slow)])
def test_the_header_states_enough_stack_and_not_much_more(level, pair):
    folder = pair[1]
    if build(folder, level, "-fstack-usage", "-c", "ant.c").returncode:
        pytest.skip("This compiler does not report its stack.")
    frames = sorted(map(int, re.findall(r"\t(\d+)\t", (folder / "ant.su").read_text())))
    stated = int(re.search(r"STACK_BYTES (\d+)", (folder / "ant.h").read_text())[1])
    assert sum(frames[-3:]) <= stated < 2 * frames[-1]  # Calls are three deep.


def with_landmarks(count):
    """A policy whose graph is a line."""
    policy = option_zoo.load_policy(Path(__file__).parent / "fixtures/format-2/policy")
    layout = policy.config.architecture
    size = layout.observation.count("achieved_goal")
    layout = layout.replace(
        chooser=layout.chooser.replace(landmarks=count, edges=count - 1), experience={}
    )
    line = {
        "graph.points": np.float32([[i] * size for i in range(count)]),
        "graph.edges": np.int32([(i, i + 1) for i in range(count - 1)]),
    }
    hierarchy = Hierarchy.new(layout, policy.hierarchy.tensors | line)
    return Policy(policy.config.replace(architecture=layout), hierarchy)


def test_routes_take_a_few_bytes_each_and_too_many_are_refused(unbuilt, tmp_path):
    assert len(unbuilt(with_landmarks(400))[0]) < 6 * 400**2
    large = with_landmarks(10_000)
    with pytest.raises(OptionZooError, match="may hold 4,000,000.*10000 places"):
        large.export_c(tmp_path / "large.c")
    with pytest.raises(OptionZooError, match="may hold 50,000,000"):
        large.export_onnx(tmp_path / "large.onnx")


def test_too_many_options_are_refused_before_any_is_read():
    with pytest.raises(OptionZooError, match="1,000 options, not 1,001"):
        option_zoo.from_policies({f"o{i}": "absent.onnx" for i in range(1001)}, box_env())


def test_a_temporary_folder_that_takes_nothing_is_named(pair, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(OptionZooError, match="temporary folder.*TMPDIR"):
        pair[0].export_c(tmp_path / "robot.c")
    assert not list(tmp_path.iterdir())
