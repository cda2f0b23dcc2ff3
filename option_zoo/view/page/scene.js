// Draws the server's meshes in their poses, and over the floor the trail, the route and the goal.

import { FOCAL } from "./camera.js";

const SKY = [0.93, 0.945, 0.96];
const SHADOW = [0.66, 0.68, 0.72, 1];
const INK = [0.11, 0.14, 0.19, 1];
const GOAL = [0.75, 0.08, 0.1, 1];
const UNMOVED = [0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1];
const [LIT, PLAIN, TILED] = [0, 1, 2];

const VERTEX = `#version 300 es
layout(location = 0) in vec3 vertex;
layout(location = 1) in vec3 vertexNormal;
uniform vec3 position, eye, right, up, forward;
uniform mat3 rotation;
uniform vec2 focal;
uniform float range;
out vec3 place, normal;
void main() {
  place = position + vertex * rotation;
  normal = vertexNormal * rotation;
  vec3 seen = place - eye;
  float depth = dot(seen, forward);
  gl_Position = vec4(focal * vec2(dot(seen, right), dot(seen, up)), depth - range / 25.0, depth);
}`;

const FRAGMENT = `#version 300 es
precision highp float;
in vec3 place, normal;
uniform vec4 colour;
uniform vec3 eye;
uniform float range, ground, tile;
uniform int style;
out vec4 pixel;
void main() {
  pixel = colour;
  if (style == ${LIT}) {
    vec3 facet = cross(dFdx(place), dFdy(place));
    if (place.z < ground) discard;
    vec3 n = normalize(normal == vec3(0) ? facet : normal);
    float sun = max(dot(n, vec3(0.3, -0.42, 0.86)), 0.0);
    pixel.rgb *= 0.36 + 0.42 * sun + 0.28 * abs(dot(n, normalize(eye - place)));
  } else if (style == ${TILED}) {
    vec2 cell = floor(place.xy / tile);
    vec3 tint = vec3(0.85, 0.865, 0.89) + 0.035 * mod(cell.x + cell.y, 2.0);
    pixel = vec4(mix(tint, vec3(${SKY}), smoothstep(1.5, 6.0, distance(place, eye) / range)), 1);
  }
}`;

const decoded = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const rgba = (hex) => [...[1, 3, 5].map((i) => parseInt(hex.slice(i, i + 2), 16) / 255), 1];

// The two triangles of a flat band from a to b, as vertices with no normals.
function band(a, b, width) {
  const length = Math.hypot(b[0] - a[0], b[1] - a[1]);
  const [x, y] = length ? [(b[0] - a[0]) / length, (b[1] - a[1]) / length] : [1, 0];
  const corner = (point, along, aside) => [
    point[0] + ((along * x - aside * y) * width) / 2,
    point[1] + ((along * y + aside * x) * width) / 2,
    point[2], 0, 0, 0,
  ];
  const [p, q, r, s] = [corner(a, -0.5, -1), corner(a, -0.5, 1), corner(b, 0.5, 1), corner(b, 0.5, -1)];
  return [p, q, r, p, r, s].flat();
}

function dashes(points, width) {
  return points.slice(1).flatMap((end, i) => {
    const start = points[i];
    const count = Math.min(Math.ceil(Math.hypot(end[0] - start[0], end[1] - start[1]) / (5 * width)), 200);
    const at = (share) => start.map((x, axis) => x + (share / count) * (end[axis] - x));
    return Array.from({ length: count }, (_, k) => band(at(k), at(k + 0.5), width)).flat();
  });
}

function ring([x, y, z], radius, width) {
  const at = (k) => [x + radius * Math.cos((k * Math.PI) / 12), y + radius * Math.sin((k * Math.PI) / 12), z];
  return Array.from({ length: 24 }, (_, k) => band(at(k), at(k + 1), width)).flat();
}

export class Scene {
  meshes = [];

  constructor(gl, colours) {
    this.gl = gl;
    this.colours = colours.map(rgba);
    const program = gl.createProgram();
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX], [gl.FRAGMENT_SHADER, FRAGMENT]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    }
    gl.linkProgram(program);
    if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Error(gl.getProgramInfoLog(program));
    gl.useProgram(program);
    this.uniforms = {};
    for (let i = 0; i < gl.getProgramParameter(program, gl.ACTIVE_UNIFORMS); i++) {
      const { name } = gl.getActiveUniform(program, i);
      this.uniforms[name] = gl.getUniformLocation(program, name);
    }
    gl.blendFunc(gl.SRC_ALPHA, gl.ONE_MINUS_SRC_ALPHA);
    this.bands = this.newMesh();
  }

  newMesh() {
    const { gl } = this;
    const mesh = { array: gl.createVertexArray(), vertices: gl.createBuffer(), faces: gl.createBuffer() };
    gl.bindVertexArray(mesh.array);
    gl.bindBuffer(gl.ARRAY_BUFFER, mesh.vertices);
    gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, mesh.faces);
    for (const attribute of [0, 1]) {
      gl.enableVertexAttribArray(attribute);
      gl.vertexAttribPointer(attribute, 3, gl.FLOAT, false, 24, 12 * attribute);
    }
    return mesh;
  }

  load({ meshes, shapes, radius }) {
    const { gl } = this;
    for (const { array, vertices, faces } of this.meshes) {
      gl.deleteVertexArray(array);
      gl.deleteBuffer(vertices);
      gl.deleteBuffer(faces);
    }
    this.shapes = shapes;
    this.meshes = meshes.map(({ vertices, faces }) => {
      const [mesh, indices] = [this.newMesh(), decoded(faces)];
      gl.bufferData(gl.ARRAY_BUFFER, decoded(vertices), gl.STATIC_DRAW);
      gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, indices, gl.STATIC_DRAW);
      return { ...mesh, count: indices.length / 4 };
    });
    gl.uniform1f(this.uniforms.tile, 10 ** Math.round(Math.log10(radius) + 0.1));
  }

  // A pose is a position and then a matrix, row by row.
  paint(mesh, pose, colour, style) {
    const { gl, uniforms } = this;
    gl.uniform3fv(uniforms.position, pose.slice(0, 3));
    gl.uniformMatrix3fv(uniforms.rotation, false, pose.slice(3));
    gl.uniform4fv(uniforms.colour, colour);
    gl.uniform1i(uniforms.style, style);
    gl.bindVertexArray(mesh.array);
    if (mesh === this.bands) gl.drawArrays(gl.TRIANGLES, 0, mesh.count);
    else gl.drawElements(gl.TRIANGLES, mesh.count, gl.UNSIGNED_INT, 0);
  }

  paintBands(vertices, colour, lift) {
    const { gl } = this;
    gl.bindBuffer(gl.ARRAY_BUFFER, this.bands.vertices);
    gl.bufferData(gl.ARRAY_BUFFER, new Float32Array(vertices), gl.STREAM_DRAW);
    this.bands.count = vertices.length / 6;
    this.paint(this.bands, UNMOVED.with(2, lift), colour, PLAIN);
  }

  aim(camera) {
    const { gl, uniforms } = this;
    const { canvas } = gl;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((x) => Math.round(x * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    gl.viewport(0, 0, width, height);
    for (const [name, axis] of Object.entries(camera.axes())) gl.uniform3fv(uniforms[name], axis);
    gl.uniform2f(uniforms.focal, (FOCAL * height) / width, FOCAL);
    gl.uniform1f(uniforms.range, camera.distance);
  }

  // The floor lies behind all else, and moving shapes are flattened on it as their shadows.
  drawFloor(shapes, camera) {
    const { gl } = this;
    const floor = shapes.find((shape) => shape.floor && shape.pose[11] > 0.999);
    gl.uniform1f(this.uniforms.ground, floor ? floor.pose[2] - 1e-3 : -1e30);
    if (!floor) return;
    const [x, y] = camera.target;
    const [z, size] = [floor.pose[2], 8 * camera.distance];
    this.paint(this.meshes[floor.mesh], [x, y, z, size, 0, 0, 0, size, 0, 0, 0, 1], INK, TILED);
    for (const { mesh, pose } of shapes.filter((shape) => shape.moves)) {
      this.paint(this.meshes[mesh], [...pose.slice(0, 9).with(2, z), 0, 0, 0], SHADOW, PLAIN);
    }
  }

  drawPaths({ trail, route, goal }, width) {
    const { gl } = this;
    gl.depthMask(false);
    const byOption = Map.groupBy(trail.slice(1).keys(), (i) => trail[i + 1][3]);
    for (const [option, steps] of byOption) {
      const vertices = steps.flatMap((i) => band(trail[i], trail[i + 1], 1.3 * width));
      this.paintBands(vertices, this.colours[option] ?? SHADOW, width / 2);
    }
    this.paintBands(dashes(route, 0.8 * width), INK, width / 2);
    for (const point of goal) {
      this.paintBands([...ring(point, 4 * width, width), ...ring(point, width / 2, width)], GOAL, width / 2);
    }
    gl.depthMask(true);
  }

  draw(frame, camera) {
    const { gl } = this;
    if (frame.poses.length !== this.shapes.length) return; // The frame of the new scenery is due.
    const shapes = this.shapes.map((shape, i) => ({ ...shape, pose: frame.poses[i] }));
    const solids = shapes.filter((shape) => !shape.floor);
    const paint = ({ mesh, pose, colour }) => this.paint(this.meshes[mesh], pose, colour, LIT);
    this.aim(camera);
    gl.clearColor(...SKY, 1);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.disable(gl.DEPTH_TEST);
    this.drawFloor(shapes, camera);
    gl.enable(gl.DEPTH_TEST);
    solids.filter(({ colour }) => colour[3] >= 1).forEach(paint);
    this.drawPaths(frame, camera.distance / 170);
    gl.enable(gl.BLEND);
    gl.depthMask(false);
    solids.filter(({ colour }) => colour[3] < 1).forEach(paint);
    gl.depthMask(true);
    gl.disable(gl.BLEND);
  }
}
