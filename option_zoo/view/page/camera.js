// A camera that circles a target, with z up. Dragging turns it, and with Shift moves it.

export const FOCAL = 2.4; // In halves of the picture's height.
const CLICK = 5; // The pixels that a pointer may slip in a click.
const STEEPEST = Math.PI / 2;

const clamp = (x, low, high) => Math.min(Math.max(x, low), high);

export class Camera {
  azimuth = Math.PI / 2;
  elevation = 0.85;
  distance = 1;
  target = null;

  constructor(canvas, redraw, click) {
    this.canvas = canvas;
    let pending = false;
    this.moved = () => {
      if (pending) return;
      pending = true;
      requestAnimationFrame(() => {
        pending = false;
        redraw();
      });
    };
    let slipped = 0;
    canvas.onpointerdown = (event) => {
      slipped = 0;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      slipped += Math.hypot(event.movementX, event.movementY);
      if (slipped > CLICK) this.drag(event);
    };
    canvas.onclick = (event) => slipped <= CLICK && click(event.offsetX, event.offsetY);
    canvas.addEventListener("wheel", (event) => this.zoom(event), { passive: false });
  }

  // A robot that roams is seen with the floor round it, and over the top of any walls.
  frame({ radius, roams, walled }) {
    this.radius = radius;
    this.distance = roams ? Math.max(12 * radius, 4) : 2.2 * radius;
    if (!roams) [this.azimuth, this.elevation] = [2.2, 0.5];
    else if (walled) this.elevation = 1.2;
  }

  // It looks toward the goal, and lags a little, so that a gait does not shake the picture.
  follow(robot, goal = robot, atOnce = false) {
    const gap = Math.hypot(goal[0] - robot[0], goal[1] - robot[1]);
    const share = Math.min(0.5, (0.2 * this.distance) / gap);
    const focus = robot.map((x, i) => (i < 2 ? x + share * (goal[i] - x) : x));
    const far = !this.target || Math.hypot(...focus.map((x, i) => x - this.target[i])) > this.distance / 2;
    this.target = atOnce || far ? focus : this.target.map((x, i) => x + 0.1 * (focus[i] - x));
  }

  lookDown() {
    [this.azimuth, this.elevation] = [Math.PI / 2, STEEPEST];
    this.moved();
  }

  drag({ movementX, movementY, shiftKey }) {
    if (shiftKey) {
      const scale = (2 * this.distance) / FOCAL / this.canvas.clientHeight;
      const shift = this.alongFloor(-movementX * scale, movementY * scale);
      this.target = this.target.map((x, i) => x + (shift[i] ?? 0));
    } else {
      this.azimuth -= movementX / 200;
      this.elevation = clamp(this.elevation + movementY / 200, 0.05, STEEPEST);
    }
    this.moved();
  }

  zoom(event) {
    event.preventDefault();
    const factor = Math.exp(clamp(event.deltaY, -150, 150) / 700);
    this.distance = clamp(this.distance * factor, this.radius / 2, 500 * this.radius);
    this.moved();
  }

  // The x and y of a move to the picture's right, and away from the viewer.
  alongFloor(right, away) {
    const [cos, sin] = [Math.cos(this.azimuth), Math.sin(this.azimuth)];
    return [right * sin + away * cos, away * sin - right * cos];
  }

  axes() {
    const [cos, sin] = [Math.cos(this.elevation), Math.sin(this.elevation)];
    const forward = [...this.alongFloor(0, cos), -sin];
    const eye = this.target.map((x, i) => x - this.distance * forward[i]);
    return { eye, forward, right: [...this.alongFloor(1, 0), 0], up: [...this.alongFloor(0, sin), cos] };
  }

  // The point at this height that a pixel shows, or null if it shows the sky.
  pointAt(x, y, height) {
    const { eye, forward, right, up } = this.axes();
    const half = this.canvas.clientHeight / 2;
    const [across, above] = [(x - this.canvas.clientWidth / 2) / half, (half - y) / half];
    const ray = forward.map((ahead, i) => FOCAL * ahead + across * right[i] + above * up[i]);
    const length = (height - eye[2]) / ray[2];
    return length > 0 ? eye.map((start, i) => start + length * ray[i]) : null;
  }
}
