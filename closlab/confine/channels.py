"""P4Runtime over the link, whichever end has the switches."""

from collections.abc import Callable
from functools import partial
from typing import Any

from closlab.controller.runtime import Channel, Connect, OnMessage
from closlab.proto import p4r
from closlab.support.status import StatusError

_REQUESTS: dict[str, Any] = {
    "write": p4r.WriteRequest,
    "read": p4r.ReadRequest,
    "set_pipeline": p4r.SetForwardingPipelineConfigRequest,
    "get_pipeline": p4r.GetForwardingPipelineConfigRequest,
    "send": p4r.StreamMessageRequest,
}


class SwitchesEnd:
    """Passes the other end's requests to the switches, and their stream messages to `deliver`."""

    def __init__(self, connect: Callable[[str], Connect], deliver: Callable[[str, bytes], None]) -> None:
        self._connect = connect
        self._deliver = deliver
        self._channels: dict[str, Channel] = {}

    def request(self, switch: str, verb: str, data: bytes) -> tuple[bool, bytes]:
        """Returns whether the switch took the request, and its answer or its status."""
        if verb == "open":
            self._channels[switch] = self._connect(switch)(
                lambda message: self._deliver(switch, message.SerializeToString())
            )
            return True, b""
        if verb == "close":
            self._channels[switch].close()
            return True, b""
        request = _REQUESTS[verb].FromString(data)
        try:
            answer = getattr(self._channels[switch], verb)(request)
        except StatusError as error:
            return False, error.to_trailer()
        if verb == "read":
            answer = p4r.ReadResponse(entities=answer)
        return True, b"" if answer is None else answer.SerializeToString()


class ClientsEnd:
    """Opens channels to the other end's switches. `request` reaches `SwitchesEnd.request`."""

    def __init__(self, request: Callable[[str, str, bytes], tuple[bool, bytes]]) -> None:
        self._request = request
        self._listeners: dict[str, OnMessage] = {}

    def connect(self, switch: str) -> Connect:
        def open_channel(on_message: OnMessage) -> Channel:
            self._listeners[switch] = on_message
            self._request(switch, "open", b"")
            return _Channel(partial(self._request, switch))

        return open_channel

    def deliver(self, switch: str, data: bytes) -> None:
        self._listeners[switch](p4r.StreamMessageResponse.FromString(data))


class _Channel:
    def __init__(self, request: Callable[[str, bytes], tuple[bool, bytes]]) -> None:
        self._request = request

    def write(self, request: p4r.WriteRequest) -> None:
        self._ask("write", request)

    def read(self, request: p4r.ReadRequest) -> list[p4r.Entity]:
        return list(p4r.ReadResponse.FromString(self._ask("read", request)).entities)

    def set_pipeline(self, request: p4r.SetForwardingPipelineConfigRequest) -> None:
        self._ask("set_pipeline", request)

    def get_pipeline(
        self, request: p4r.GetForwardingPipelineConfigRequest
    ) -> p4r.GetForwardingPipelineConfigResponse:
        return p4r.GetForwardingPipelineConfigResponse.FromString(self._ask("get_pipeline", request))

    def send(self, message: p4r.StreamMessageRequest) -> None:
        self._ask("send", message)

    def close(self) -> None:
        self._request("close", b"")

    def _ask(self, verb: str, request: Any) -> bytes:
        is_taken, answer = self._request(verb, request.SerializeToString())
        if not is_taken:
            raise StatusError.from_trailer(answer)
        return answer
