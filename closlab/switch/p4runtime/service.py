"""The built-in switch's P4Runtime service, with no transport and no thread of its own."""

import sys
from collections.abc import Callable
from typing import NamedTuple

from closlab.engine.chassis import DROP_PORT, Chassis
from closlab.proto import p4i, p4r
from closlab.support.status import Code, StatusError
from closlab.switch.description import Learned, Logged
from closlab.switch.p4runtime.binding import bind
from closlab.switch.p4runtime.codec import invalid
from closlab.switch.p4runtime.config import Config, check_response_type, verify
from closlab.switch.p4runtime.device import NO_PIPELINE, Device, attempt_all
from closlab.switch.p4runtime.state import State
from closlab.switch.pipeline import Pipeline


class _Installed(NamedTuple):
    config: Config
    state: State


class Service(Device):
    """A `Device` whose programs are compiled to C."""

    def __init__(self, chassis: Chassis, device_id: int, seed: int = 0, drop_port: int = DROP_PORT) -> None:
        super().__init__(chassis, device_id)
        self.on_log: Callable[[Logged], None] = self._print  # gets `log_msg` and failed assertions
        self.on_learn: Callable[[Learned], None] = lambda _: None  # gets every digest, as P4Runtime does
        self.on_commit: Callable[[], None] = lambda: None  # called once another program meets the packets
        self.traced = False  # whether the programs that it gets from now on are built with probes
        self._seed = seed
        self._drop_port = drop_port
        self._running: _Installed | None = None
        self._saved: _Installed | None = None  # takes reads and writes until it is committed

    @property
    def pipeline(self) -> Pipeline | None:
        """The program that packets meet. Entries written straight to it are unknown to P4Runtime."""
        return self._running.state.pipeline if self._running else None

    @property
    def running(self) -> State | None:
        return self._running.state if self._running else None

    @property
    def configured(self) -> State | None:
        """The program that takes reads and writes: a saved one, or else the running one."""
        installed = self._saved or self._running
        return installed.state if installed else None

    def read_register(self, name: str, index: int) -> int | None:
        pipeline = self.pipeline
        return (
            pipeline.read_register(name, index) if pipeline and name in pipeline.program.registers else None
        )

    def start(self, json: bytes, p4info: p4i.P4Info | None = None) -> None:
        """Runs a program without a controller. Until it has a P4Info, nothing can be read or written."""
        described = b"" if p4info is None else p4info.SerializeToString(deterministic=True)
        binding = bind(json, described, self.traced)
        with self._chassis.paused():
            self._commit(self._install(Config(binding, has_p4info=p4info is not None)))

    def save(self, json: bytes) -> None:
        """Compiles a program that has no P4Info. It takes reads and writes at once, and packets after `commit`."""
        binding = bind(json, b"", self.traced)
        with self._chassis.paused():
            self._saved = self._install(Config(binding, has_p4info=False))

    def commit(self) -> None:
        """Runs the saved program."""
        with self._chassis.paused():
            if self._saved is None:
                raise StatusError(Code.NOT_FOUND, "no config has been saved")
            self._commit(self._saved)

    def reset(self) -> None:
        """Empties the `configured` program's tables, profiles, registers, counters, meters and multicast groups."""
        with self._chassis.paused():
            if old := self._saved or self._running:
                fresh = self._install(old.config)
                fresh.state.keep_settings(old.state)
                if self._saved:
                    self._saved = fresh
                else:
                    self._commit(fresh)

    def set_port_status(self, port: int, up: bool) -> None:
        with self._chassis.paused():
            (self._ports_down.discard if up else self._ports_down.add)(port)
            for installed in filter(None, (self._running, self._saved)):
                installed.state.port_changed(port)

    # The RPCs

    def write(self, request: p4r.WriteRequest) -> None:
        with self._chassis.paused():
            self._arbiter.check_primary(request)
            state = self._described().state
            if request.atomicity != request.CONTINUE_ON_ERROR:
                raise StatusError(Code.UNIMPLEMENTED, "the only atomicity is CONTINUE_ON_ERROR")
            self._chassis.expect_change()
            try:
                attempt_all(state.write, request.updates, "updates")
            finally:
                self._set_alarm()

    def read(self, request: p4r.ReadRequest) -> list[p4r.Entity]:
        self._arbiter.check_device(request.device_id)
        with self._chassis.paused():
            parts = attempt_all(self._described().state.read, request.entities, "reads")
        return [entity for part in parts for entity in part]

    def set_pipeline(self, request: p4r.SetForwardingPipelineConfigRequest) -> None:
        """Packets keep moving while the program compiles."""
        action = request.action
        with self._chassis.paused():
            self._arbiter.check_primary(request)
            if action == request.COMMIT:
                if request.HasField("config"):
                    raise invalid("COMMIT takes no config")
                self.commit()
                return
            running_json = self._running.config.binding.json if self._running else None
        if not request.VERIFY <= action <= request.RECONCILE_AND_COMMIT:
            raise invalid("the request has no action")
        config = verify(request.config, running_json, self.traced)
        if action == request.VERIFY:
            return
        with self._chassis.paused():
            self._arbiter.check_primary(request)
            installed = self._install(config)
            if action == request.VERIFY_AND_SAVE:
                self._saved = installed
                return
            if action == request.RECONCILE_AND_COMMIT and self._running:
                installed.state.inherit(self._running.state)
            self._commit(installed)

    def get_pipeline(
        self, request: p4r.GetForwardingPipelineConfigRequest
    ) -> p4r.GetForwardingPipelineConfigResponse:
        self._arbiter.check_device(request.device_id)
        check_response_type(request)
        with self._chassis.paused():
            installed = self._saved or self._running
        if installed is None or not installed.config.has_p4info:
            return p4r.GetForwardingPipelineConfigResponse()
        config = installed.config.describe(request.response_type)
        return p4r.GetForwardingPipelineConfigResponse(config=config)

    # The chassis calls these, paused

    def on_notify(self, message: bytes) -> None:
        """Handles a digest or a log message from the pipeline."""
        if self._running is None:
            return
        notice = self._running.state.pipeline.decode(message)
        if isinstance(notice, Learned):
            self._learn(notice)
            self.on_learn(notice)
        else:
            self.on_log(notice)

    def _described(self) -> _Installed:
        installed = self._saved or self._running
        if installed is None or not installed.config.has_p4info:
            raise StatusError(Code.FAILED_PRECONDITION, NO_PIPELINE)
        return installed

    def _install(self, config: Config) -> _Installed:
        pipeline = Pipeline(config.binding.program, self._chassis.address, self._seed, self._drop_port)
        return _Installed(config, State(config.binding, pipeline, self._chassis, self._ports_down))

    def _commit(self, installed: _Installed) -> None:
        self._chassis.attach(installed.state.pipeline.address)
        self._running, self._saved = installed, None  # only now may the old pipeline be freed
        self._set_alarm()
        self.on_commit()

    def _print(self, logged: Logged) -> None:
        print(f"device {self.device_id}: {logged.text}", file=sys.stderr)
