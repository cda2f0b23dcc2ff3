"""The viewer as a person uses it: the command, and its page in a real browser."""

import csv
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import Error, expect, sync_playwright
from tiny_driven import driven

from option_zoo import Policy, evaluate_onnx, load_policy, make_env
from option_zoo.pictures.colours import colour
from option_zoo.storage.zoo import bundled

GO2 = "go2-famp-7opt"
MARKUP = "<img src=x onerror=alert(1)>**b**"
EVERY = [f"{name}@v{version}" for name, versions in bundled().items() for version in versions]
# It draws without a GPU, and can look up no host.
FLAGS = ["--enable-unsafe-swiftshader", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]

expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    which = {"executable_path": path} if path else {"channel": "chrome"}
    with sync_playwright() as playwright:
        try:
            launched = playwright.chromium.launch(args=FLAGS, **which)
        except Error:
            if os.environ.get("CI"):
                raise
            pytest.skip("Neither Chromium nor Chrome starts. On Debian: apt install chromium")
        yield launched
        launched.close()


@contextmanager
def viewer(*arguments):
    command = [sys.executable, "-m", "option_zoo", "view", *arguments, "--port=0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[1]
        finally:
            process.kill()


@contextmanager
def tab(browser, address):
    """It must log no error, and ask for nothing but the server's own."""
    page, errors, asked = browser.new_page(viewport={"width": 900, "height": 520}), [], []
    page.set_default_timeout(120_000)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on("dialog", errors.append)
    for event in ("request", "websocket"):
        page.on(event, lambda request: asked.append(request.url))
    page.goto(address)
    expect(page.locator("#where")).to_contain_text("Episode")
    yield page
    page.close()
    assert errors == []
    hosts = {urlsplit(each).netloc for each in asked if not each.startswith("data:")}
    assert hosts == {urlsplit(address).netloc}


def observed(page, name):
    return np.array(page.locator(f"dt:text-is('{name}') + dd").inner_text().split(), float)


def steps_taken(page):
    return int(re.search(r"step (\d+)", page.locator("#where").inner_text())[1])


def run_for(page, steps):
    """The options that were seen to be active."""
    goal, seen, deadline = steps_taken(page) + steps, set(), time.monotonic() + 120
    press(page, "Play")
    while steps_taken(page) < goal:
        assert time.monotonic() < deadline
        seen.update(page.locator("tr[aria-current=true] .name").all_inner_texts())
        page.wait_for_timeout(50)
    press(page, "Pause")
    return seen


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    if opposite := {"Play": "Pause", "Pause": "Play"}.get(name):
        expect(page.locator("#pause")).to_have_text(opposite)


def is_painted(page, hex_colour):
    """Whether the timeline has this colour."""
    script = """(wanted) => {
        const canvas = document.getElementById("timeline");
        const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const matches = (_, i) => i % 4 === 0 && wanted.every((x, k) => data[i + k] === x);
        return data.some(matches);
    }"""
    return page.evaluate(script, [*bytes.fromhex(hex_colour[1:]), 255])


def test_steering_the_go2_and_replaying_its_log(browser, tmp_path):
    policy = load_policy(GO2)
    with viewer(GO2, "--deterministic") as (_, address), tab(browser, address) as page:
        press(page, "Pause")
        press(page, "Reset")
        expect(page.locator("#where")).to_contain_text("step 0,")
        start, own_goal = observed(page, "achieved_goal"), observed(page, "desired_goal")
        page.locator("#follow").uncheck()
        box = page.locator("#scene").bounding_box()
        page.mouse.click(box["x"] + 0.2 * box["width"], box["y"] + 0.6 * box["height"])
        press(page, "Step")
        expect(page.locator("#where")).to_contain_text("step 1,")
        goal = observed(page, "desired_goal")
        assert np.linalg.norm(goal - own_goal) > 1 < np.linalg.norm(goal - start)
        page.locator("#speed").select_option("4")
        press(page, "Play")
        expect(page.locator("#status")).to_have_text("At the goal")
        press(page, "Pause")
        assert np.linalg.norm(observed(page, "achieved_goal") - goal) < 0.5

        # Backing away leaves the goal ahead, so that the policy would choose `forward`.
        press(page, "Force backward")
        press(page, "Step")
        expect(page.locator("tr[aria-current=true] .name")).to_have_text("backward")
        assert run_for(page, 150) <= {"backward"}
        press(page, "Forbid forward")
        press(page, "Forbid backward")
        press(page, "Step")
        forward = page.locator("#options tr").nth(policy.option_names.index("forward"))
        expect(forward.locator(".score")).to_have_text("0.0")
        expect(forward).to_have_attribute("aria-current", "false")
        page.locator("#speed").select_option("1")
        used = run_for(page, 100)
        assert used
        assert not used & {"forward", "backward"}
        assert is_painted(page, colour(policy.option_names.index("backward")))

        where = page.locator("#where").inner_text()
        page.reload()
        expect(page.locator("#where")).to_have_text(where)
        expect(page.get_by_label("Forbid forward")).to_have_attribute("aria-pressed", "true")

    layout = policy.config.architecture
    layout = layout.replace(option_names=(MARKUP, *policy.option_names[1:]))
    hierarchy = policy.hierarchy._replace(architecture=layout)
    Policy(policy.config.replace(architecture=layout), hierarchy).save(tmp_path / "policy")
    policy.export_onnx(tmp_path / "c.onnx")
    log, env = tmp_path / "run.csv", make_env("option_zoo/Go2-v0")
    evaluate_onnx(tmp_path / "c.onnx", env, episodes=2, max_episode_steps=40, log=log)
    header, *rows = csv.reader(log.read_text().splitlines())
    rows[60][header.index("fault")] = "1"
    log.write_text("\n".join(map(",".join, [header, *rows])))
    with (
        viewer(log, "--policy", tmp_path / "policy") as (process, address),
        tab(browser, address) as page,
    ):
        expect(page.locator("#where")).to_have_text("Episode 2 of 2, row 80 of 80")
        expect(page.locator(".name").first).to_have_text(MARKUP)
        expect(page.get_by_label("Forbid forward")).to_be_hidden()
        page.locator("#scrubber").fill("20")
        expect(page.locator("#where")).to_contain_text("row 21 of")
        x = float(rows[20][header.index("achieved_goal_0")])
        assert observed(page, "achieved_goal")[0] == pytest.approx(x, abs=0.006)
        for row, status in (("row 40 of", "The episode ended"), ("row 61 of", "Fault")):
            press(page, "Next fault or end")
            expect(page.locator("#where")).to_contain_text(row)
            expect(page.locator("#status")).to_have_text(status)
        assert is_painted(page, "#d7191c")
        if sys.platform != "win32":
            process.send_signal(signal.SIGINT)
            expect(page.locator("#status")).to_contain_text("The viewer has stopped")
            page.close()  # Or it would go on to look for the server.
            assert process.wait(60) == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", EVERY)
def test_every_checkpoint_opens_and_runs(name, browser):
    with viewer(name) as (_, address), tab(browser, address) as page:
        expect(page.locator("tr[aria-current=true]")).to_have_count(1)
        picture = page.locator("#image" if name.startswith("taxi") else "#scene")
        press(page, "Pause")
        assert len(picture.screenshot()) > 5000  # Bytes. A plain colour takes far fewer.


@pytest.mark.slow
def test_a_second_tab_steers_the_same_run_and_a_closed_one_is_not_missed(browser):
    with viewer("taxi-famp-4opt") as (_, address):
        with tab(browser, address) as first:
            with tab(browser, address) as second:
                press(second, "Force option_2")
                expect(first.locator("tr[aria-current=true] .name")).to_have_text("option_2")
            press(first, "Pause")
            assert run_for(first, 3) == {"option_2"}
            where = first.locator("#where").inner_text()
        with tab(browser, address) as third:
            expect(third.locator("#where")).to_have_text(where)


@pytest.mark.slow
def test_keys_and_sliders_drive_a_commanded_skill(browser, tmp_path, monkeypatch):
    driven().save(tmp_path / "options")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    with (
        viewer(tmp_path / "options", "--env", "tiny_tasks:Chase") as (_, address),
        tab(browser, address) as page,
    ):
        command = page.locator("dt:text-is('command') + dd")
        page.keyboard.down("s")
        expect(command).to_have_text("-0.50 0.00 0.00")
        page.keyboard.up("s")
        page.get_by_role("slider", name="Left").fill("0.5")
        expect(command).to_have_text("0.00 0.50 0.00")
        expect(page.get_by_label("Force drive")).to_have_attribute("aria-pressed", "true")
        press(page, "Stop")
        expect(command).to_have_text("0.00 0.00 0.00")
