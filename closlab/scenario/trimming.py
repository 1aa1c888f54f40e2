"""The `trimming` key of a switch, and the sizes of Ultra Ethernet's queues."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from closlab.scenario.ecn import NoMarking, Red, marking_of
from closlab.scenario.mechanism import AppName, Mechanism
from closlab.settings.base import Auto
from closlab.topologies import Link
from closlab.topologies.spec import QueueLimit

UNTRIMMED_QUEUE = 5  # bandwidth-delay products, as in uet-htsim


class Trimming(Mechanism):
    """A data packet of Ultra Ethernet that doesn't fit its queue is cut down to its headers."""

    kind: Literal["trim"] = "trim"
    queue_bytes: Auto[QueueLimit] = None  # the fabric's bandwidth-delay product

    @property
    def apps(self) -> tuple[AppName, ...]:
        return ("trimming", "uet-queues")


class NoTrimming(Mechanism):
    """Ultra Ethernet's queues hold five bandwidth-delay products, and drop what doesn't fit."""

    kind: Literal["none"] = "none"
    is_on: ClassVar[bool] = False


@dataclass(frozen=True)
class UetPlan:
    """What a fabric's switches and NICs need to know for Ultra Ethernet."""

    queues: int  # a bit for each lossy queue that its data takes
    packet_bytes: int  # of its longest frame
    bdp_bytes: int  # the fabric's bandwidth-delay product, rounded up to whole frames
    has_only_credits: bool  # every receiver paces its senders, so the ports to hosts need not mark
    oversubscription: float  # the hosts' capacity over the fabric's, and at least 1
    trims: bool = False  # whether any port does
    timeout_ps: int = 0

    def trim_bytes(self, trimming: Trimming | NoTrimming, link: Link) -> int | None:
        """Returns the depth beyond which a port trims, or None if it doesn't."""
        if link.trim_bytes is not None:
            return link.trim_bytes or None
        return (trimming.queue_bytes or self.bdp_bytes) if isinstance(trimming, Trimming) else None

    def capacity_bytes(self, trimming: Trimming | NoTrimming, link: Link) -> int:
        """Returns what a port's data queue holds at most. The P4 may go a little past its limit before it trims."""
        limit = self.trim_bytes(trimming, link)
        return UNTRIMMED_QUEUE * self.bdp_bytes if limit is None else limit + 2 * self.packet_bytes

    def marking(self, trimming: Trimming | NoTrimming, ecn: Red | NoMarking, link: Link) -> Red | None:
        """Returns how a port marks its data queues. Unless a threshold is written, it follows the queue's size."""
        red = marking_of(ecn, link)
        if not red or red.kmin_bytes is not None or red.kmax_bytes is not None:
            return red
        size = self.trim_bytes(trimming, link) or self.bdp_bytes
        pmax = 1.0 if red.pmax == Red().pmax else red.pmax
        return red.model_copy(update={"kmin_bytes": size // 5, "kmax_bytes": size * 4 // 5, "pmax": pmax})
