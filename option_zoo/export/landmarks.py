"""The twin of `model.landmarks` in ONNX. Every route is worked out in advance, as a table."""

from collections.abc import Mapping

import numpy as np
from onnx import TensorProto

from option_zoo.export.graph import Value
from option_zoo.model.landmarks import ESCAPE, Landmarks


def _ends(landmarks: Landmarks, obs: Value, place: Mapping[int, int]) -> list[Value]:
    """The position and the goal. `place` maps the model's columns to the controller's."""
    return [obs.columns([place[c] for c in each]) for each in (landmarks.position, landmarks.goal)]


def _squared_length(x: Value) -> Value:
    return x.op("ReduceSumSquare", axes=[1])


def redirected(landmarks: Landmarks, obs: Value, place: Mapping[int, int]) -> Value:
    """`obs` with the waypoint for the goal."""
    graph, routes, (position, goal) = obs.graph, landmarks.routes, _ends(landmarks, obs, place)
    points = graph.op("Identity", routes.points)
    here, aim = (_squared_length(points - x).op("ArgMin", keepdims=0) for x in (position, goal))
    cell = aim * graph.integers(len(routes.points)) + here
    table = graph.constant(routes.table().ravel())
    ahead = table.op("Gather", cell).op("Cast", to=TensorProto.INT64)
    waypoint = graph.op("Concat", routes.waypoints, goal, axis=0).op("Gather", ahead)  # −1: last.
    order = np.arange(len(place))
    order[[place[c] for c in landmarks.goal]] = len(place) + np.arange(len(landmarks.goal))
    return graph.concat([obs, waypoint]).columns(order)


def escape(
    landmarks: Landmarks, obs: Value, place: Mapping[int, int], memory: Value, options: int
) -> tuple[Value, Value]:
    """What to add to the logits at a decision, and the memory after it."""
    places, (position, goal) = landmarks.places, _ends(landmarks, obs, place)
    spot = memory.columns(range(len(landmarks.position)))
    count, turn = memory.columns([-2]), memory.columns([-1])
    left = _squared_length(position - spot).op("Greater", places.spot_radius**2)
    fine = left | _squared_length(position - goal).op("Less", places.spot_radius**2)
    count = fine.op("And", count.op("GreaterOrEqual", 0)).where(0, count + 1)
    stalled = count.op("GreaterOrEqual", places.patience)
    count = stalled.where(-places.escape, count)
    turn = stalled.where((turn + 1).op("Mod", options, fmod=1), turn)
    forced = count.op("Less", 0).op("And", turn.op("Equal", np.arange(options))).as_float()
    return forced * ESCAPE, obs.graph.concat([left.where(position, spot), count, turn])
