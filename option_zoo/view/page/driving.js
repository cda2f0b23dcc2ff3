// Sliders for an option's command. A velocity also answers to keys, for as long as they are held.

const VELOCITY = ["Forward", "Left", "Turn"];
const KEYS = { KeyW: [0, 1], KeyS: [0, -1], KeyA: [1, 1], KeyD: [1, -1], KeyQ: [2, 1], KeyE: [2, -1] };

const copyOf = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

export class Joystick {
  held = new Set();

  constructor({ option, low, high }, name, drive) {
    this.option = option;
    this.element = copyOf("joystick");
    this.element.querySelector("h2").textContent = `Drive: ${name}`;
    const velocity = low.length === VELOCITY.length;
    const rows = low.map((min, i) => {
      const row = copyOf("slider");
      row.querySelector("span").textContent = velocity ? VELOCITY[i] : `Value ${i}`;
      Object.assign(row.querySelector("input"), { min, max: high[i], value: 0 });
      return row;
    });
    this.element.append(...rows);
    this.element.querySelector(".note").hidden = !velocity;
    this.sliders = rows.map((row) => row.querySelector("input"));
    this.send = () => drive(option, this.sliders.map((slider) => slider.valueAsNumber));
    this.element.oninput = this.send;
    this.element.querySelector("button").onclick = () => this.stop();
    addEventListener("blur", () => this.held.forEach((code) => this.press(code, false)));
  }

  stop() {
    for (const slider of this.sliders) slider.value = 0;
    this.send();
  }

  press(code, down) {
    if (!(code in KEYS) || this.sliders.length !== VELOCITY.length) return;
    if (!down && !this.held.delete(code)) return;
    if (down) this.held.add(code);
    const [axis, way] = KEYS[code];
    const slider = this.sliders[axis];
    slider.value = down ? slider[way > 0 ? "max" : "min"] : 0;
    this.send();
  }

  // A frame may be older than the last move here, so only a change in the command moves a slider.
  show(values) {
    const changed = String(values) !== String(this.shown);
    this.shown = values;
    this.sliders.forEach((slider, i) => {
      if (changed && !slider.matches(":active")) slider.value = values?.[i] ?? 0;
      slider.nextElementSibling.textContent = slider.valueAsNumber.toFixed(2);
    });
  }
}
