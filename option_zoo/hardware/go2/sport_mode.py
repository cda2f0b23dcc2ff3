"""Asking the Go2's own controller, sport mode, to lie down and let go of the motors."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cyclonedds.domain import DomainParticipant
from cyclonedds.idl import make_idl_struct, types
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from option_zoo.base import OptionZooError
from option_zoo.hardware.dds import messages, wait_for

CHECK_MODE, RELEASE_MODE = 1001, 1003  # Calls of the service motion_switcher.
LIE_DOWN = 1005  # A call of the service sport.
TRIES = 3
# In seconds.
PATIENCE = 5.0  # For a service, for its answer, and for the robot to lie down.
SETTLING = 1.0


def _struct(name: str, /, **fields: Any) -> Any:
    return make_idl_struct(f"{name}_", f"unitree_api::msg::dds_::{name}_", fields)


_BYTES = types.sequence[types.byte]
Identity = _struct("RequestIdentity", id=types.int64, api_id=types.int64)
Lease = _struct("RequestLease", id=types.int64)
Priority = _struct("RequestPolicy", priority=types.int32, noreply=bool)
RequestHeader = _struct("RequestHeader", identity=Identity, lease=Lease, policy=Priority)
Request = _struct("Request", header=RequestHeader, parameter=str, binary=_BYTES)
Status = _struct("ResponseStatus", code=types.int32)
ResponseHeader = _struct("ResponseHeader", identity=Identity, status=Status)
Response = _struct("Response", header=ResponseHeader, data=str, binary=_BYTES)


class _Service:
    def __init__(self, participant: DomainParticipant, name: str) -> None:
        self._name = name
        requests = Topic(participant, f"rt/api/{name}/request", Request)
        responses = Topic(participant, f"rt/api/{name}/response", Response)
        self._writer = DataWriter(participant, requests)
        # Other programs' answers come on the same topic.
        self._reader = DataReader(participant, responses, Qos(Policy.History.KeepLast(100)))

    def call(self, number: int) -> tuple[int, str]:
        """The answer's code, which is 0 for success, and its text. A call may be made again."""

        def found() -> bool:
            ends = self._writer.get_matched_subscriptions(), self._reader.get_matched_publications()
            return all(ends)

        for _ in range(TRIES if wait_for(found, PATIENCE) else 0):
            if answer := self._ask(Identity(time.monotonic_ns(), number)):
                return answer.header.status.code, answer.data
        raise OptionZooError(
            f"The robot's service {self._name} does not answer, so sport mode may still be on. "
            "For a simulator that has none, pass --simulator."
        )

    def _ask(self, identity: Any) -> Any:
        self._writer.write(Request(RequestHeader(identity, Lease(0), Priority(0, False)), "{}", []))

        def answer() -> Any:
            return next((x for x in messages(self._reader) if x.header.identity == identity), None)

        return wait_for(answer, PATIENCE)


class SportMode:
    def __init__(self, participant: DomainParticipant) -> None:
        self._switcher = _Service(participant, "motion_switcher")
        self._sport = _Service(participant, "sport")

    def is_on(self) -> bool:
        code, answer = self._switcher.call(CHECK_MODE)
        with suppress(ValueError, KeyError, TypeError):
            if not code:
                return bool(json.loads(answer)["name"])
        raise OptionZooError(f"The robot gave {answer!r:.80} as its mode, with code {code}.")

    def release(self, is_lying: Callable[[], bool]) -> None:
        """It lies down first, or it would drop. In a harness its legs may not fold."""
        for _ in range(TRIES):
            code, _ = self._sport.call(LIE_DOWN)
            if not wait_for(is_lying, PATIENCE) and code:
                raise OptionZooError(
                    f"Sport mode refused to lie down, with code {code}. Lay the robot down with "
                    "its remote, and try again."
                )
            time.sleep(SETTLING)
            self._switcher.call(RELEASE_MODE)
            time.sleep(SETTLING)
            if not self.is_on():
                return
        raise OptionZooError("The robot stays in sport mode. Switch it off in Unitree's app.")
