// A lane for each option, above a lane for decisions and one for events.

const MOST_NAMED = 12; // More options than this share the height of so many, and go unnamed.
const MOST_RULED = 30; // The ends of episodes that are drawn across every lane.

export class Timeline {
  constructor(canvas, { options, period, timeline }, seek) {
    Object.assign(this, { canvas, options, period, scrubs: Boolean(timeline) });
    this.lanes = Math.min(options.length, MOST_NAMED);
    canvas.style.height = `${1.1 * (this.lanes + 3.3)}rem`;
    canvas.onclick = ({ offsetX }) => {
      const share = (offsetX - this.gutter) / (canvas.clientWidth - this.gutter);
      if (timeline && share >= 0) seek(Math.floor(share * timeline.length));
    };
  }

  draw({ start, length, options, marks }, step) {
    const { canvas } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    const style = getComputedStyle(canvas);
    const variable = (name) => style.getPropertyValue(`--${name}`);
    const rem = parseFloat(style.fontSize);
    const [lane, gutter] = [1.1 * rem, parseFloat(variable("gutter")) * rem];
    const [thickness, below] = [(lane * this.lanes) / this.options.length, lane * this.lanes];
    const x = (at) => gutter + ((at - start) / length) * (width - gutter);
    this.gutter = gutter;

    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `${0.88 * rem}px ${style.fontFamily}`;
    pen.textBaseline = "middle";

    const fill = (spans, colour, top, tall, least) => {
      pen.fillStyle = colour;
      for (const [from, to] of spans) {
        pen.fillRect(Math.min(x(from), width - least), top, Math.max(x(to) - x(from), least), tall);
      }
    };
    const label = (text, top) => {
      pen.fillStyle = variable("ink");
      let shown = text.slice(0, 40);
      while (pen.measureText(shown).width > gutter - rem / 2) shown = `${shown.slice(0, -2)}…`;
      pen.fillText(shown, 0, top + lane / 2);
    };
    const whole = [[start, start + length]];
    const gap = thickness > 4 ? 1 : 0;

    this.options.forEach(({ name, colour }, i) => {
      if (thickness >= lane - 0.01) label(name, i * thickness);
      fill(whole, "#f1f3f6", i * thickness + gap, thickness - 2 * gap, 1);
      fill(options[i] ?? [], colour, i * thickness + gap, thickness - 2 * gap, 1);
    });
    label("Terminations", below);
    const single = marks.decided.map(([from, to]) => (to - from > 1 ? [from, to] : [from, from]));
    fill(single, variable("decided"), below + lane / 4, lane / 2, 1);
    label("Events", below + lane);
    const top = marks.end.length > MOST_RULED ? below + lane : 0;
    const ends = marks.end.map(([from, to]) => [from + 1, to]);
    fill(ends, variable("end"), top, below + 2 * lane - top, 2);
    fill(marks.success, variable("success"), below + lane + 1, lane - 2, 6);
    fill(marks.fault, variable("fault"), below + lane + 1, lane - 2, 6);
    if (this.scrubs) fill([[step + 0.5, step + 0.5]], "#0075ff", 0, below + 2 * lane, 2);

    pen.fillStyle = variable("faint");
    const seconds = length * this.period;
    const power = 10 ** Math.floor(Math.log10(seconds / 5));
    const stride = power * [1, 2, 5, 10].find((factor) => seconds / (power * factor) <= 10);
    for (let k = Math.ceil((start * this.period) / stride); ; k++) {
      const [text, left] = [`${+(k * stride).toPrecision(8)} s`, x((k * stride) / this.period)];
      if (!(left + pen.measureText(text).width + 4 <= width)) break;
      pen.fillRect(left, below + 2.1 * lane, 1, 0.9 * lane);
      pen.fillText(text, left + 4, below + 2.65 * lane);
    }
  }
}
