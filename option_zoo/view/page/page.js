// The panel and the controls. Whatever the server sends is put on the page as text, never as HTML.

import { Camera } from "./camera.js";
import { Joystick } from "./driving.js";
import { Scene } from "./scene.js";
import { Timeline } from "./timeline.js";

const REFUSAL_SHOWN = 4000; // Milliseconds.
const RETRY = 2000;

const $ = (id) => document.getElementById(id);
const address = new URL("socket", location.href.replace(/^http/, "ws"));
const socket = new WebSocket(address);
const camera = new Camera($("scene"), drawScene, setGoal);
let setup, frame, scene, timeline, refusal, refusalTimer;
let joysticks = [];

function send(command, details = {}) {
  if (socket.readyState === WebSocket.OPEN && setup?.commands.includes(command)) {
    socket.send(JSON.stringify({ do: command, ...details }));
  }
}

function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function setGoal(x, y) {
  const point = camera.pointAt(x, y, frame.goal[0]?.[2] ?? 0);
  if (point) send("goal", { values: point.slice(0, 2) });
}

function optionRow({ name, colour }, index) {
  const row = $("option").content.firstElementChild.cloneNode(true);
  row.style.setProperty("--colour", colour);
  Object.assign(row.querySelector(".name"), { textContent: name, title: name });
  for (const command of ["force", "forbid"]) {
    const button = row.querySelector(`.${command}`);
    button.setAttribute("aria-label", `${button.textContent} ${name}`);
    button.onclick = () => send(command, { index, on: button.getAttribute("aria-pressed") !== "true" });
  }
  return row;
}

function takeSetup(given) {
  setup = given;
  document.title = `${setup.title} · option-zoo`;
  Object.assign($("title"), { textContent: setup.title, title: setup.title });
  $("options").replaceChildren(...setup.options.map(optionRow));
  const drive = (index, values) => send("drive", { index, values });
  joysticks = (setup.joysticks ?? []).map((each) => new Joystick(each, setup.options[each.option].name, drive));
  $("joysticks").replaceChildren(...joysticks.map((each) => each.element));
  $("speed").replaceChildren(...setup.speeds.map((speed) => new Option(`${speed}×`, speed)));
  for (const element of document.querySelectorAll("[data-needs]")) {
    element.hidden = !setup.commands.includes(element.dataset.needs);
  }
  write($("unexplained"), setup.unexplained ?? "");
  $("unexplained").hidden = !setup.unexplained;
  document.body.classList.toggle("unexplained", Boolean(setup.unexplained));
  $("scrubber").max = (setup.timeline?.length ?? 1) - 1;
  timeline = new Timeline($("timeline"), setup, (index) => send("seek", { index }));
}

function takeScenery(scenery) {
  if (!scenery.shapes) return;
  const gl = $("scene").getContext("webgl2", { alpha: false });
  if (!gl) return write($("blank"), "The scene needs WebGL 2, which this browser does not offer.");
  if (!scene) camera.frame(scenery);
  scene ??= new Scene(gl, setup.options.map((option) => option.colour));
  scene.load(scenery);
}

function drawScene() {
  if (scene && frame?.poses) scene.draw(frame, camera);
}

function showPicture() {
  const solid = Boolean(scene && frame.poses);
  $("scene").hidden = $("camera").hidden = !solid;
  $("image").hidden = !frame.image;
  $("blank").hidden = solid || Boolean(frame.image);
  $("route").hidden = !solid || !frame.route.length;
  if (frame.image) $("image").src = `data:image/jpeg;base64,${frame.image}`;
  if (solid && ($("follow").checked || !camera.target)) camera.follow(frame.focus, frame.goal[0], frame.paused);
  drawScene();
}

function formatScore(score) {
  if (score === undefined || score === null) return "";
  return score > -1e4 ? score.toFixed(score > -100 ? 1 : 0) : score.toExponential(0);
}

function showOptions() {
  [...$("options").rows].forEach((row, index) => {
    const chance = frame.chances?.[index];
    const forbidden = frame.forbidden?.includes(index) ?? false;
    row.setAttribute("aria-current", index === frame.option);
    row.classList.toggle("forbidden", forbidden);
    row.querySelector(".bar div").style.width = `${100 * (chance ?? 0)}%`;
    write(row.querySelector(".chance"), chance === undefined ? "" : `${Math.round(100 * chance)}%`);
    write(row.querySelector(".score"), formatScore(frame.scores?.[index]));
    row.querySelector(".force").setAttribute("aria-pressed", index === frame.forced);
    row.querySelector(".forbid").setAttribute("aria-pressed", forbidden);
  });
}

function showInputs() {
  const list = $("inputs");
  frame.inputs.flat().forEach((text, i) => {
    write(list.children[i] ?? list.appendChild(document.createElement(i % 2 ? "dd" : "dt")), text);
  });
}

function show() {
  if (!frame || socket.readyState !== WebSocket.OPEN) return;
  const slow = frame.pace !== null && frame.pace < 0.9 * frame.speed;
  write($("where"), frame.where);
  write($("status"), refusal ?? frame.status);
  write($("pause"), frame.paused ? "Play" : "Pause");
  write($("pace"), slow ? `Reaches only ${frame.pace.toPrecision(2)}×` : "");
  if (document.activeElement !== $("speed")) $("speed").value = frame.speed;
  if (!$("scrubber").matches(":active")) $("scrubber").value = frame.step;
  showPicture();
  showOptions();
  showInputs();
  for (const each of joysticks) each.show(each.option === frame.forced ? frame.command : null);
  timeline.draw(frame.timeline ?? setup.timeline, frame.step);
}

function takeFrame(given) {
  requestAnimationFrame(() => {
    frame = given;
    show();
    if (socket.readyState === WebSocket.OPEN) socket.send("ready");
  });
}

function takeRefusal(text) {
  refusal = text;
  clearTimeout(refusalTimer);
  refusalTimer = setTimeout(() => {
    refusal = undefined;
    show();
  }, REFUSAL_SHOWN);
  show();
}

// The keys drive the forced option if they can, and otherwise the first that they can.
function keyed() {
  return joysticks.find((each) => each.option === frame?.forced) ?? joysticks[0];
}

function awaitRestart() {
  const probe = new WebSocket(address);
  probe.onopen = () => location.reload();
  probe.onerror = () => setTimeout(awaitRestart, RETRY);
}

const takers = { setup: takeSetup, scenery: takeScenery, frame: takeFrame, refusal: takeRefusal };
socket.onmessage = ({ data }) => {
  for (const [kind, content] of Object.entries(JSON.parse(data))) takers[kind](content);
};
socket.onclose = () => {
  document.body.classList.add("stopped");
  write($("status"), "The viewer has stopped. This page goes on when it is started again.");
  setTimeout(awaitRestart, RETRY);
};

$("pause").onclick = () => send("pause", { on: !frame?.paused });
for (const command of ["step", "reset", "skip"]) $(command).onclick = () => send(command);
$("speed").onchange = ({ target }) => send("speed", { index: target.selectedIndex });
$("scrubber").oninput = ({ target }) => send("seek", { index: target.valueAsNumber });
$("above").onclick = () => camera.lookDown();
for (const button of $("push").querySelectorAll("button")) {
  const way = button.dataset.way.split(",").map(Number);
  button.onclick = () => {
    send("push", { values: camera.alongFloor(...way).map((x) => x * $("strength").value) });
  };
}
addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.code === "Space" && event.target === document.body) $("pause").click();
  keyed()?.press(event.code, true);
});
addEventListener("keyup", (event) => keyed()?.press(event.code, false));
addEventListener("resize", show);
