"""The Go2's driver, over Cyclone DDS."""

import time
from dataclasses import replace
from typing import Any, Self

from cyclonedds.core import InstanceState, ReadCondition, SampleState, ViewState, WaitSet
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic
from cyclonedds.util import duration

from option_zoo.base import Array, OptionZooError
from option_zoo.hardware.dds import join, messages, newest, wait_for
from option_zoo.hardware.driver import Connection, Driver, Reading
from option_zoo.hardware.go2.body import DAMPING, GO2
from option_zoo.hardware.go2.messages import (
    COMMANDS,
    STATES,
    LowCommand,
    LowState,
    command,
    reading_of,
)
from option_zoo.hardware.go2.sport_mode import SportMode
from option_zoo.hardware.safety import Stop

FOLDED_KNEE = -2.4  # Radians.
# In seconds.
DISCOVERY = 10.0
LISTENING = 0.5  # For commands from another program.
LOCKSTEP_PATIENCE = 5.0

_OTHERS = Qos(Policy.IgnoreLocal.Participant, Policy.History.KeepLast(100))


class Go2(Driver):
    def __init__(self, connection: Connection) -> None:
        if connection.interface is None:
            raise OptionZooError("Name the network interface that leads to the Go2: --interface.")
        self._connection = connection
        self.body = replace(GO2, buttons={}) if connection.simulator else GO2
        self._participant = join(connection.interface, connection.domain)
        self._commands = Topic(self._participant, COMMANDS, LowCommand)
        self._writer = DataWriter(self._participant, self._commands)
        self._passive = command(0, 0, DAMPING)
        self._states: Any = None
        self._rivals: Any = None
        self._unanswered = False
        if not wait_for(self._writer.get_matched_subscriptions, DISCOVERY):
            raise self._absent()

    def _absent(self) -> OptionZooError:
        return OptionZooError(
            f"No Go2 answers on {self._connection.interface}, in DDS domain "
            f"{self._connection.domain}. Check the cable, and that this computer has an address "
            "such as 192.168.123.99/24. Unitree's simulator is in domain 1."
        )

    def __enter__(self) -> Self:
        self._rivals = DataReader(self._participant, self._commands, _OTHERS)
        if self._connection.simulator:
            self._refuse_rivals(allowed=0)
            return self
        sport_mode = SportMode(self._participant)
        if sport_mode.is_on():
            self._refuse_rivals(allowed=1)  # Sport mode may use the same topic.
            sport_mode.release(self._is_lying)
        self._refuse_rivals(allowed=0)
        return self

    def _is_lying(self) -> bool:
        self._take_state()
        return bool(self._reading.fields["joint_angles"][2::3].max() < FOLDED_KNEE)

    def _refuse_rivals(self, allowed: int) -> None:
        messages(self._rivals)
        writers: set[int] = set()

        def too_many() -> bool:
            writers.update(x.sample_info.publication_handle for x in messages(self._rivals))
            return len(writers) > allowed

        if wait_for(too_many, LISTENING):
            raise OptionZooError(
                f"Another program is commanding the motors, on {COMMANDS}. Stop it first."
            )

    def read(self) -> Reading:
        if self._states is None:
            self._subscribe()
        elif self._connection.lockstep and self._unanswered:
            self._await_state()
        else:
            self._take_state()
        if self._rivals is not None and messages(self._rivals):
            raise Stop("another program, or the watchdog, is commanding the motors")
        return self._reading

    def _subscribe(self) -> None:
        self._states = DataReader(self._participant, Topic(self._participant, STATES, LowState))
        unread = SampleState.NotRead | ViewState.Any | InstanceState.Any
        self._arrival = WaitSet(self._participant)
        self._arrival.attach(ReadCondition(self._states, unread))
        self._tick = 0
        if not wait_for(self._take_state, DISCOVERY):
            raise self._absent()

    def _await_state(self) -> None:
        while not self._take_state():
            if not self._arrival.wait(duration(seconds=LOCKSTEP_PATIENCE)):
                raise Stop("the sensors are stale: the simulator has stopped answering")

    def _take_state(self) -> bool:
        """A state whose clock stands still is a repeat. A simulator may have no clock."""
        if (state := newest(self._states)) is None:
            return False
        tick, self._tick = self._tick, int(state.record["tick"])
        if tick == self._tick != 0:
            return False
        self._reading = reading_of(state.record, time.monotonic(), self._connection.simulator)
        self._unanswered = False
        return True

    def send(self, targets: Array, kp: Array, kd: Array) -> None:
        self._write(command(targets, kp, kd))

    def make_safe(self) -> None:
        self._write(self._passive)

    def _write(self, message: Any) -> None:
        self._writer.write(message)
        self._unanswered = True
