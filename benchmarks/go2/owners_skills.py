"""Following commands, getting up, kerbs and slopes: from the exported file, on Unitree's model."""

import math

import numpy as np
from in_mujoco import KERB_AT, Robot
from piloting import PERIOD, Pilot, exported, heading, tilt
from protocol import FALLEN, POSE, SPEEDS, Condition

import option_zoo

LOW, HIGH = np.array([-1, -0.6, -1.5]), np.array([1.5, 0.6, 1.5])
SECOND = round(1 / PERIOD)
SIDES = {"back": np.pi, "left": -np.pi / 2, "right": np.pi / 2, "belly": 0}


def own_policy(source, **commands):
    options = option_zoo.load(source)
    options = options.with_commands(commands) if commands else options
    return exported(option_zoo.Policy(options.config, options.hierarchy))


def commands(source, xml, seeds):
    """An episode has six commands of 3 s, drawn from the whole box, and then one of zero.

    Errors leave out the first second of each. They are those of the mean velocity under a command
    and, second, the mean of each step's.
    """
    session, robot, errors, drifts, falls = (
        own_policy(source, drive="command"),
        Robot(xml),
        [],
        [],
        0,
    )
    for seed in seeds:
        robot.reset(rng := np.random.default_rng(seed))
        pilot = Pilot(session, robot, rng, 21 * SECOND)
        for command in [*rng.uniform(LOW, HIGH, (6, 3)), np.zeros(3)]:
            moves, places = [], []
            for _ in range(3 * SECOND):
                sensed = pilot.step(["drive"], command=command)
                velocity, (spin,), *_ = robot.measure()
                own = velocity @ (1, 1j) * np.exp(-1j * heading(robot.sense()[:4]))
                moves.append((own.real, own.imag, spin))
                places.append(robot.place)
            if tilt(sensed) > FALLEN:
                falls += 1
                break
            error = np.array(moves[SECOND:]) - command
            sizes = [
                (np.hypot(*x.T[:2]).mean(), abs(x.T[2]).mean()) for x in (error.mean(0), error)
            ]
            if command.any():
                errors.append(sizes)
            else:
                drifts.append(np.linalg.norm(places[-1] - places[SECOND]) / 2)
    (speed, turning), (speed_at_once, turning_at_once) = np.mean(errors, 0)
    figures = {"speed_error": speed, "turning_error": turning, "drift": np.mean(drifts)}
    figures |= {"speed_error_by_step": speed_at_once, "turning_error_by_step": turning_at_once}
    return {name: round(float(x), 4) for name, x in figures.items()} | {"falls": falls}


def side_of(sensed):
    w, x, y, z = sensed[:4]
    left_is_up, up = y * z + w * x > 0, np.cos(tilt(sensed))
    return "belly" if up > 0.707 else "back" if up < -0.707 else "right" if left_is_up else "left"


def lay_on(robot, side, rng):
    while True:
        robot.drop(SIDES[side] + rng.uniform(-0.7, 0.7), rng)
        if side_of(robot.sense()) == side and abs(robot.data.qvel[:6]).max() < 0.3:
            return


def standing_still(robot):
    sensed, (*_, soles), qvel = robot.sense(), robot.measure(), robot.data.qvel
    posed = abs(sensed[7:19] - POSE).max() < 0.3 and soles.max() < 0.008
    calm = np.linalg.norm(qvel[:3]) < 0.1 and np.linalg.norm(qvel[3:6]) < 0.5
    return posed and calm and tilt(sensed) < np.radians(10) and robot.data.qpos[2] > 0.25


def getting_up(source, xml, seeds, allowed=("get_up", "stand"), condition=Condition()):  # noqa: B008
    """It must stand still throughout the last 0.5 s of 5. Each seed tries each side."""
    session, robot = own_policy(source), Robot(xml, condition)
    risen, too_fast, seconds = dict.fromkeys(SIDES, 0), 0, []
    for number, side in enumerate(SIDES):
        for seed in seeds:
            lay_on(robot, side, rng := np.random.default_rng([seed, number]))
            pilot, still, fastest = Pilot(session, robot, rng, 5 * SECOND, condition.delay), 0, 0
            for _ in range(5 * SECOND):
                pilot.step(allowed)
                still = (still + 1) * standing_still(robot)
                fastest = np.maximum(fastest, robot.fastest)
            too_fast += bool((fastest > SPEEDS).any())
            if still >= SECOND / 2:
                risen[side] += 1
                seconds.append(5 - still * PERIOD)
    return {
        "risen": risen,
        "too_fast": too_fast,
        "seconds": round(float(np.median(seconds or [5])), 2),
    }


def knocked_over(source, xml, seeds):
    """A goal 2 to 5 m away, 20 s, no mask, and after 1 s a blow that rolls the robot over."""
    session, robot, reached, toppled = own_policy(source), Robot(xml), 0, 0
    for seed in seeds:
        robot.reset(rng := np.random.default_rng(seed))
        way, side = rng.uniform(2, 5) * np.exp(2j * np.pi * rng.random()), rng.choice([-1, 1])
        goal, pilot = (
            np.add(robot.place, (way.real, way.imag)),
            Pilot(session, robot, rng, 20 * SECOND),
        )
        fell = False
        for step in range(20 * SECOND):
            if step == SECOND:
                robot.knock(side * rng.uniform(1, 1.5))
            facing = heading(robot.sense()[:4])
            sensed = pilot.step(achieved_goal=robot.place, desired_goal=goal, heading=facing)
            fell |= tilt(sensed) > FALLEN
            there = np.linalg.norm(robot.place - goal) < 0.3 and tilt(sensed) < 0.3
            if there and step > 2 * SECOND and pilot.option != "get_up":
                reached += fell
                break
        toppled += fell
    return {"toppled": int(toppled), "reached": int(reached)}


TERRAIN = {
    "kerb up": Condition(kerb=0.06),
    "kerb down": Condition(kerb=-0.06),
    "slope up": Condition(slope=-np.radians(15)),
    "slope down": Condition(slope=np.radians(15)),
}


def terrain(source, xml, seeds, cases=TERRAIN):
    """It sets off within 30° of straight, at 0.4 to 1.2 m/s, and must get 1 m past the kerb, or as
    far along the slope, in 10 s and with no fall.
    """
    session, crossed = own_policy(source, drive="command"), dict.fromkeys(cases, 0)
    for name, condition in cases.items():
        robot = Robot(xml, condition)
        for seed in seeds:
            rng = np.random.default_rng(seed)
            robot.reset(rng, (rng.uniform(-0.3, 0.3), 0, np.radians(rng.uniform(-30, 30))))
            pilot, command = Pilot(session, robot, rng, 10 * SECOND), (rng.uniform(0.4, 1.2), 0, 0)
            for _ in range(10 * SECOND):
                if tilt(pilot.step(["drive"], command=command)) > FALLEN:
                    break
                if robot.place[0] > KERB_AT + 1:
                    crossed[name] += 1
                    break
    return crossed


# Each with the share of the gaits' episodes that it gets.
TRIALS = {
    "commands": (commands, 0.3),
    "getting up": (getting_up, 0.5),
    "knocked over": (knocked_over, 0.5),
    "terrain": (terrain, 0.5),
}


def scored(name, source, xml, seeds):
    trial, share = TRIALS[name]
    seeds = seeds[: math.ceil(share * len(seeds))]
    return {"seeds": len(seeds)} | trial(source, xml, seeds)
