"""Asking the Go2's own controller, sport mode, to lie down and let go of the motors."""

import json
import time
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
TRIES, PATIENCE = 3, 2.0
LYING_DOWN, RELEASING = 3.0, 1.0  # The seconds that we allow for each.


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

    def call(self, number: int) -> str:
        """Each of our calls can safely be made twice."""
        wait_for(self._writer.get_matched_subscriptions, PATIENCE)
        wait_for(self._reader.get_matched_publications, PATIENCE)
        for _ in range(TRIES):
            if (answer := self._ask(Identity(time.monotonic_ns(), number))) is None:
                continue
            if code := answer.header.status.code:
                raise OptionZooError(
                    f"The robot's service {self._name} refused call {number}, with code {code}. "
                    "Lay the robot down with its remote, and try again."
                )
            return answer.data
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
        answer = self._switcher.call(CHECK_MODE)
        try:
            return bool(json.loads(answer)["name"])
        except (ValueError, KeyError, TypeError):
            raise OptionZooError(f"The robot gave {answer!r:.80} as its mode.") from None

    def release(self) -> None:
        """It is lying first, since a standing robot would drop."""
        for _ in range(TRIES):
            self._sport.call(LIE_DOWN)
            time.sleep(LYING_DOWN)
            self._switcher.call(RELEASE_MODE)
            time.sleep(RELEASING)
            if not self.is_on():
                return
        raise OptionZooError("The robot stays in sport mode. Switch it off in Unitree's app.")
