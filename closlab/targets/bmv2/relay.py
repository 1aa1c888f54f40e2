"""A switch's P4Runtime service on the `bmv2` target. It wraps each program, and passes the rest on to BMv2."""

import os
from collections.abc import Callable
from errno import E2BIG, EAGAIN
from typing import NamedTuple, NoReturn

from closlab.engine.chassis import Chassis
from closlab.errors import InputError, RunError
from closlab.proto import p4i, p4r
from closlab.support.status import Code, StatusError
from closlab.switch.p4runtime.codec import invalid
from closlab.switch.p4runtime.config import check_response_type, describe, json_in
from closlab.switch.p4runtime.device import NO_PIPELINE, Device, attempt_all, batch_error
from closlab.targets.bmv2.backend import Backend
from closlab.targets.bmv2.installed import Installed
from closlab.targets.bmv2.pipeline import ANSWER_TIMEOUT_S, Bmv2Pipeline
from closlab.targets.bmv2.process import SwitchProcess
from closlab.targets.bmv2.reconcile import carried_over, catalogue_of
from closlab.targets.bmv2.wrapper import wrap

_TOO_MANY_COPIES = (
    "has a multicast group or a clone session with more than 63 replicas on one port, "
    "and BMv2 would lose some of them; `--target mininet` has no such limit"
)


class _Program(NamedTuple):
    config: p4r.ForwardingPipelineConfig  # as the client sent it
    json: bytes
    state: Installed


class Relay(Device):
    """Clients see the program as they wrote it. `on_failure` is told once if BMv2 ends or stops answering."""

    def __init__(
        self, chassis: Chassis, process: SwitchProcess, seed: int, on_failure: Callable[[str, RunError], None]
    ) -> None:
        super().__init__(chassis, process.device_id)
        self.failure: RunError | None = None
        self._process, self._seed, self._on_failure = process, seed, on_failure
        self._connection = process.connect()
        self._backend = Backend(process, self._give_up)
        self._running: _Program | None = None
        self._saved: _Program | None = None  # takes reads and writes until it is committed
        process.watch(self._fail)

    @property
    def running(self) -> Installed | None:
        return self._running.state if self._running else None

    def read_register(self, name: str, index: int) -> int | None:
        state = self.running
        has_it = state and not self.failure and name in state.pipeline.wrapped.registers
        return state.read_register(name, index) if state and has_it else None

    def set_port_status(self, port: int, up: bool) -> None:
        with self._chassis.paused():
            (self._ports_down.discard if up else self._ports_down.add)(port)
            # Once a program is saved, BMv2's P4Runtime reaches no other.
            if (program := self._saved or self._running) and not self.failure:
                program.state.port_changed(port)

    def write(self, request: p4r.WriteRequest) -> None:
        with self._chassis.paused():
            self._arbiter.check_primary(request)
            state = self._described().state
            if request.atomicity != request.CONTINUE_ON_ERROR:
                raise StatusError(Code.UNIMPLEMENTED, "the only atomicity is CONTINUE_ON_ERROR")
            outcomes = state.write(request.updates)
            self._set_alarm()
        if any(outcome.canonical_code for outcome in outcomes):
            raise batch_error(outcomes, "updates")

    def read(self, request: p4r.ReadRequest) -> list[p4r.Entity]:
        self._arbiter.check_device(request.device_id)
        with self._chassis.paused():
            return [
                entity
                for part in attempt_all(self._described().state.read, request.entities, "reads")
                for entity in part
            ]

    def set_pipeline(self, request: p4r.SetForwardingPipelineConfigRequest) -> None:
        """No packet moves meanwhile, since the engine and BMv2 have to change programs at the same moment."""
        with self._chassis.paused():
            self._arbiter.check_primary(request)
            self._check()
            if request.action == request.COMMIT:
                self._backend.set_pipeline(
                    request.action, request.config if request.HasField("config") else None
                )
                program = self._saved
            else:
                program = self._load(request)
            if request.action == request.VERIFY_AND_SAVE:
                self._saved = program
            elif program and request.action != request.VERIFY:
                self._chassis.attach(program.state.pipeline.address)
                self._running, self._saved = program, None  # only now may the old pipeline be freed
                program.state.start()
                self._set_alarm()

    def get_pipeline(
        self, request: p4r.GetForwardingPipelineConfigRequest
    ) -> p4r.GetForwardingPipelineConfigResponse:
        self._arbiter.check_device(request.device_id)
        check_response_type(request)
        program = self._saved or self._running
        config = describe(program.config, request.response_type) if program else None
        return p4r.GetForwardingPipelineConfigResponse(config=config)

    def on_notify(self, message: bytes) -> None:
        """Handles a digest, or the news that BMv2 has not answered."""
        if state := self.running:
            self._check()
            if learned := state.pipeline.decode(message):
                self._learn(learned)

    def _load(self, request: p4r.SetForwardingPipelineConfigRequest) -> _Program:
        config = p4r.ForwardingPipelineConfig()
        config.CopyFrom(request.config)
        json = json_in(config, self._running.json if self._running else None)
        reconciles = request.action == request.RECONCILE_AND_COMMIT
        inherited: list[p4r.Update] = []
        try:
            wrapped = wrap(json, config.p4info.SerializeToString(deterministic=True))
            if reconciles and (old := self._running):
                before, after = catalogue_of(old.json, old.config.p4info), catalogue_of(json, config.p4info)
                inherited = carried_over(old.state.read, before, after)
        except InputError as error:
            raise invalid(f"bad device config: {error}") from None
        pipeline = Bmv2Pipeline(wrapped, self._connection, self._chassis.address, self._seed)
        state = Installed(
            config.p4info, pipeline, self._backend, self._chassis, self._check, self._ports_down
        )
        if self._running and request.VERIFY < request.action <= request.RECONCILE_AND_COMMIT:
            self._running.state.delete_replication()
        p4info = p4i.P4Info.FromString(wrapped.p4info)
        self._backend.set_pipeline(
            request.VERIFY_AND_COMMIT if reconciles else request.action,
            p4r.ForwardingPipelineConfig(p4info=p4info, p4_device_config=wrapped.json),
        )
        state.write(inherited)
        return _Program(config, json, state)

    def _described(self) -> _Program:
        self._check()
        if not (program := self._saved or self._running):
            raise StatusError(Code.FAILED_PRECONDITION, NO_PIPELINE)
        return program

    def _check(self) -> None:
        """Raises `RunError` if BMv2 has ended or has stopped answering."""
        if self.failure:
            raise self.failure
        if errno := self.running and self.running.pipeline.errno:
            if errno == E2BIG:
                self._fail(error := RunError(f"{self._process.title} {_TOO_MANY_COPIES}"))
                raise error
            is_silent = errno == EAGAIN
            self._give_up(
                f"a packet was not back after {ANSWER_TIMEOUT_S} s" if is_silent else os.strerror(errno)
            )

    def _give_up(self, symptom: str) -> NoReturn:
        self._fail(error := self._process.error_for(symptom))
        raise error

    def _fail(self, error: RunError) -> None:
        with self._chassis.paused():
            if not self.failure:
                self.failure = error
                self._on_failure(self._process.name, error)
