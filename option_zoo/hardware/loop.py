"""The run: passive, standing, running and lying down, each on the operator's word."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.hardware.driver import Word
from option_zoo.hardware.link import Link
from option_zoo.hardware.log import NoLog
from option_zoo.hardware.odometry import Odometry
from option_zoo.hardware.operator import Operator
from option_zoo.hardware.orders import Fields, Orders, Say
from option_zoo.hardware.pilot import Pilot, Step
from option_zoo.hardware.safety import MOST_TILT, Fallen, Stop, check_upright, tilt
from option_zoo.hardware.senses import Senses
from option_zoo.hardware.wiring import Targets

# All in seconds.
SETTLING = 1.0  # Passive, before the operator is asked anything.
BRAKING = 0.7  # The file is asked to stop, before the loop holds the joints still itself.
FADING, RETURNING = 1.0, 0.2  # From the file to the loop, and back if orders come meanwhile.
SHORTEST_MOVE = 1.0
LONGEST_GETTING_UP, RIGHTED = 10.0, 2.0

JOINT_SPEED = 0.8  # Radians a second, on average, in the loop's own moves.
NEAR_POSE = 0.5  # Radians, for every joint.
UPRIGHT = math.radians(20)

Publish = Callable[[Odometry, str], None]  # With the active option, or what the loop is doing.


@dataclass
class Loop:
    """`rest` is the file's neutral action. The run ends `seconds` after it is first started."""

    link: Link
    pilot: Pilot
    rest: Targets
    senses: Senses
    orders: Orders
    operator: Operator
    say: Say
    log: NoLog = field(default_factory=NoLog)
    publish: Publish = lambda odometry, activity: None
    seconds: float = math.inf

    def check(self) -> None:
        """Refuse a robot that is unfit to start, or that the file does not fit. Nothing is sent."""
        try:
            self.link.read()
            if not self.pilot.getting_up:
                check_upright(self.link.reading)
        except Stop as stop:
            raise OptionZooError(f"Nothing was started: {stop}.") from None
        self.senses.update(0.0, self.link.reading, None)
        self.pilot.rehearse(self.senses.fields | self.orders.standstill(self.senses.pose))

    def run(self) -> None:
        """Raises `Stop` on any trouble. However it ends, the motors are left passive."""
        link = self.link
        self._activity, self._trouble = "passive", ""
        self._on_feet = self._started = self._obeying = self._unpublished = False
        link.pace.start()
        try:
            link.read()
            self._prepare_poses()
            self._run_until_done()
        finally:
            link.come_to_rest()
        if self._trouble:
            raise Stop(self._trouble)

    @property
    def _now(self) -> float:
        return self.link.pace.now

    @property
    def _angles(self) -> Array:
        return self.link.reading.fields["joint_angles"]

    def _prepare_poses(self) -> None:
        body, self._standing = self.link.body, self.rest
        if body.standing_gains is not None:
            kp, kd = (np.broadcast_to(each, len(body.joints)) for each in body.standing_gains)
            self._standing = self.rest._replace(kp=kp, kd=kd)
        if body.servos:
            lying = np.clip(self._angles if body.lying is None else body.lying, body.low, body.high)
            self._lying = self._standing._replace(angles=np.array(lying, float))

    def _run_until_done(self) -> None:
        while True:
            try:
                self._stand_up()
                while self._confirm_run() and self._obey():
                    pass
                self._lie_down()
                return
            except Fallen as fall:
                self._obeying = False
                self.log.end(terminated=True)
                if not self.pilot.getting_up:
                    raise
                self.say(f"Went passive: {fall}.")

    def _stand_up(self) -> None:
        self._activity, self._on_feet = "passive", False
        can_get_up = bool(self.pilot.getting_up)
        until = self._now + SETTLING
        while self._now < until:
            self._hold(None, fallen=can_get_up)
        was_fallen = tilt(self.link.reading) > MOST_TILT
        self._ask("stand", "get up" if was_fallen else "stand up")
        while "stand" not in self.operator.heard:
            self._hold(None, fallen=was_fallen)
        if tilt(self.link.reading) > MOST_TILT:
            self._get_up()
        self._activity = "standing"
        if self.link.body.servos:
            if not self._is_near(self._standing):
                self._move_to(self._lying)  # That gathers the feet under the body.
            self._move_to(self._standing)
            if not self._is_near(self._standing):
                raise Stop("the joints did not follow to the standing pose")
        self._on_feet = True

    def _get_up(self) -> None:
        """Until the file hands back, or has long been upright."""
        self.pilot.reset()
        began = last_down = self._now
        while self._now - last_down < RIGHTED:
            if self._now - began > LONGEST_GETTING_UP:
                raise Stop("the robot could not get up")
            if self.operator.remote_lost:
                raise Stop("the remote fell silent")
            leaning, allowed = tilt(self.link.reading), self.pilot.getting_up
            if leaning <= MOST_TILT:
                allowed |= self.orders.stopping
            if leaning > UPRIGHT:
                last_down = self._now
            step = self._step(self.orders.standstill(self.senses.pose), allowed)
            if step.option not in self.pilot.getting_up:
                if leaning > MOST_TILT:
                    raise Stop("the file did not choose to get up")
                return
            self._hold(step.targets, fallen=True)

    def _confirm_run(self) -> bool:
        """False if the robot is to lie down instead."""
        self._activity, stale, asked = "standing", None, False
        self.operator.offer("stand")
        while not self._is_over():
            if self.senses.stale != stale:
                stale, asked = self.senses.stale, False
                self.operator.offer("stand")
                if stale:
                    self.say(f"Standing, and waiting for {stale}.")
            if not (stale or asked):
                self._ask("run", "run")
                asked = True
            if asked and "run" in self.operator.heard:
                return True
            self._hold(self._standing)
        return False

    def _obey(self) -> bool:
        """True if it had to stand for a stale source, so that the operator is asked again."""
        self.operator.offer("stand")
        key = self.operator.key("stand")
        self.say("Running." + (f" Press {key} to lie down." if key else ""))
        self.orders.begin(self.senses.pose)
        self._started = self._obeying = True
        while not (self._is_over() or self.senses.stale):
            if self._may_walk():
                self._walk()
            else:
                self._hold(self._standing)
        self._obeying = False
        return not self._is_over()

    def _walk(self) -> None:
        """Run the file from a stand, until it has nothing to do and the robot stands again.

        It is first asked to stop. In case it does not, its moves then fade into the stiff stand.
        To freeze them, or to fade under its own soft gains, tips over a robot that still trots.
        """
        self.pilot.reset()
        idle_since, faded, period = self._now, 0.0, self.link.pace.period
        while faded < 1:
            if walking := self._may_walk():
                assert self.orders.fields is not None
                step, idle_since = self._step(self.orders.fields, self.orders.allowed), self._now
                faded = max(0, faded - period / RETURNING)
            else:
                step = self._step(self.orders.standstill(self.senses.pose), self.orders.stopping)
            if step.option in self.pilot.getting_up:
                raise Fallen("the file began to get up")
            if self._now - idle_since > BRAKING:
                faded = min(1, faded + period / FADING) if self.link.body.servos else 1
            if walking and not faded:
                self.log.add(self._now, step)
            else:
                self.log.end()
            self._hold(_between(step.targets, self._standing, faded))
        self._activity = "standing"

    def _lie_down(self) -> None:
        self._activity, self._on_feet = "lying_down", False
        if self.link.body.servos:
            self._move_to(self._lying)

    def _may_walk(self) -> bool:
        return self.orders.fields is not None and not self.senses.stale and not self._is_over()

    def _is_over(self) -> bool:
        if self.operator.remote_lost:
            self._trouble = "the remote fell silent, so the robot lay down"
        if failure := self.log.failure:
            self._trouble = f"the log could not be written ({failure}), so the robot lay down"
        done = self.orders.finished or self.seconds < 1e-6
        return done or bool(self._trouble) or "stand" in self.operator.heard

    def _follow_orders(self) -> None:
        episode = self.orders.episode
        self.orders.update(self._now, self.senses.pose)
        if "reward" in self.senses.fields:
            self.log.pay(self.senses.fields["reward"].item())
        elif self.orders.pays:
            self.log.pay(self.orders.reward)
        if self.orders.episode != episode:
            self.log.end()

    def _ask(self, word: Word, action: str) -> None:
        self.operator.ask(word)
        if key := self.operator.key(word):
            self.say(f"Press {key} to {action}.")

    def _step(self, fields: Fields, allowed: Collection[str]) -> Step:
        step = self.pilot.step(self.senses.fields | fields, allowed)
        self._activity = step.option
        return step

    def _is_near(self, pose: Targets) -> bool:
        return bool(np.abs(self._angles - pose.angles).max() < NEAR_POSE)

    def _move_to(self, pose: Targets) -> None:
        """Smoothly, from the last command or else from where the joints are."""
        start = self.link.targets or pose._replace(angles=self._angles)
        began, distance = self._now, np.abs(pose.angles - start.angles).max()
        seconds = max(SHORTEST_MOVE, distance / JOINT_SPEED)
        while self._now < began + seconds:
            share = (1 - math.cos(math.pi * (self._now - began) / seconds)) / 2
            self._tick(_between(start, pose, share))
        self._hold(pose)

    def _hold(self, targets: Targets | None, fallen: bool = False) -> None:
        """Until the next control step."""
        while not self._tick(targets, fallen):
            pass

    def _tick(self, targets: Targets | None, fallen: bool = False) -> bool:
        """One command and one reading. True if a control step begins. `fallen` allows any tilt."""
        link, steps = self.link, self.link.pace.steps
        link.send(targets)
        link.read()
        if not fallen:
            check_upright(link.reading)
        self.operator.listen(self._now, link.reading)
        if self._unpublished:  # A tick later, so that it does not delay the file's command.
            self.publish(self.senses.odometry, self._activity)
        self._unpublished = link.pace.steps != steps
        if link.pace.steps == steps:
            return False
        self.senses.update(self._now, link.reading, targets if self._on_feet else None)
        if self._started:
            self.seconds -= (link.pace.steps - steps) * link.pace.period
        if self._obeying:
            self._follow_orders()
        return True


def _between(start: Targets, end: Targets, share: float) -> Targets:
    return Targets(*((1 - share) * a + share * b for a, b in zip(start, end, strict=True)))
