"""A scripted choice of option for each task, from the observation alone."""

import numpy as np
from tasks import Patrol, length

HEADINGS = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)], float)  # South, east, north, west.


def head(obs, way):
    """The option that best turns the ant's velocity into a run along `way`."""
    wanted = 2.5 * way / max(length(way), 1e-6)
    return int((HEADINGS @ (wanted - 0.2 * obs["observation"][13:15])).argmax())


def _orbit(obs, radius, turn=1):
    xy = obs["achieved_goal"]
    out = xy / max(length(xy), 1e-6)
    return turn * np.array([-out[1], out[0]]) + (radius - length(xy) - 0.15) * out


def _flee(obs):
    (x, y), gap = obs["achieved_goal"], obs["achieved_goal"] - obs["hunter"]
    orbit = _orbit(obs, 4, 1 if x * gap[1] - y * gap[0] > 0 else -1)
    return head(obs, orbit / max(length(orbit), 1) + 2 * gap / length(gap) ** 2)


def _zone(obs):
    xy = obs["achieved_goal"]
    x, y, side = xy[0], abs(xy[1]), 1 if xy[1] > 0 else -1
    if x > 3.8:
        return head(obs, obs["desired_goal"] - xy)
    if y > 3.9 or (y > 2.5 and x > -0.5):
        return head(obs, np.array([1, side * (4.5 - y)]))
    if x > -1.4 and y < 1.5:
        return head(obs, np.array([-1, side * (0.4 - y)]))
    return head(obs, np.array([-2.1 - x, side]))


def _gather(obs):
    way = obs["food"][:2] / length(obs["food"][:2])
    ahead = way.copy()
    for bomb in obs["bombs"].reshape(2, 2):
        aside = bomb - (bomb @ ahead) * ahead
        if length(bomb) < 2 and bomb @ ahead > 0 and length(aside) < 1.1:
            way = way - 1.5 * (2 - length(bomb)) * (aside / length(aside) + 0.5 * ahead)
    return head(obs, way)


def _push(obs):
    error, ant = obs["desired_goal"] - obs["achieved_goal"], obs["position"] - obs["achieved_goal"]
    if length(error) < 0.5:
        return head(obs, ant * (2.2 - length(ant)))
    axes = np.diag(np.sign(error))
    lined_up = (axes @ ant < -0.7) & (abs(ant[::-1]) < 0.8)
    ahead = axes[np.argmax(np.where(abs(error) > 0.3, 10 * lined_up - axes @ ant, abs(error) - 99))]
    aside = ant - (ant @ ahead) * ahead
    if ant @ ahead < -0.7 and length(aside) < 0.8:
        return head(obs, ahead - aside)
    out = ant / length(ant)
    round_it = np.array([-out[1], out[0]])
    return head(obs, -np.sign(round_it @ ahead) * round_it + (2.2 - length(ant)) * out)


def _follow(obs):
    gap = obs["leader"] - obs["achieved_goal"]
    return head(obs, gap * (length(gap) - 2))


def _courier(obs):
    return head(obs, obs["customer" if obs["loaded"][0] else "depot"] - obs["achieved_goal"])


def _lamps(obs):
    return head(obs, obs["lamps"].reshape(3, 2)[int(obs["lit"][0])] - obs["achieved_goal"])


def _pond(obs):
    way, pond = (obs[key] - obs["achieved_goal"] for key in ("desired_goal", "pond"))
    way = way / length(way)
    aside = pond - (pond @ way) * way
    if pond @ way > 0 and length(aside) < obs["radius"][0] + 0.4:
        side = -aside / max(length(aside), 1e-6)
        return head(obs, way + side * 2 * (obs["radius"][0] + 0.4) / length(pond))
    return head(obs, way)


def _intercept(obs):
    return head(obs, obs["ball"] + obs["ball_velocity"] * length(obs["ball"]) / 3)


def _shifts(obs):
    return head(obs, obs["work" if obs["clock"][0] < 0.48 else "home"] - obs["achieved_goal"])


def _tether(obs):
    return head(obs, obs["stake"] + (obs["rope"][0] - 0.2, 0) - obs["achieved_goal"])


EXPERTS = {
    "forward": lambda obs: 1,
    "circle": lambda obs: head(obs, _orbit(obs, 4)),
    "goal_dense": lambda obs: head(obs, obs["desired_goal"] - obs["achieved_goal"]),
    "goal_sparse": lambda obs: head(obs, obs["desired_goal"] - obs["achieved_goal"]),
    "flee": _flee,
    "patrol": lambda obs: head(obs, Patrol.posts[obs["next_post"].argmax()] - obs["achieved_goal"]),
    "zone": _zone,
    "gather": _gather,
    "push": _push,
    "follow": _follow,
    "courier": _courier,
    "lane": lambda obs: head(obs, np.array([1.5 * obs["signal"][0] - obs["achieved_goal"][0], 1])),
    "lamps": _lamps,
    "guard": lambda obs: head(obs, obs["gate"] + obs["intruder"]),
    "pond": _pond,
    "intercept": _intercept,
    "shifts": _shifts,
    "tether": _tether,
}
