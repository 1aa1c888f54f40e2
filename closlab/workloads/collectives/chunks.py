"""How a collective divides its array: among channels, and into the pieces that a rank passes on at once.

NCCL's pieces have a fixed largest size. Here a large array gets fewer and larger ones wherever that changes the
time by under a percent, since every message costs a run some work even if its packets are skipped.
"""

SMALLEST_CHUNK = 32 * 1024  # NCCL shrinks a tree's chunks to this, and gives a channel no less
USUAL_CHUNK = 128 * 1024  # large enough for fast-forward to skip
FEW_CHUNKS = 128  # a share with fewer chunks of the usual size gets smaller ones
CHUNKS_PER_HOP = 100  # with so many, filling the pipeline takes at most a percent of the time
SLICED_PARTS = range(8 * 1024, 32 * 1024**2)  # two packets, up to where latency is a percent of a step


def channel_count(size_bytes: int, offered: int) -> int:
    """How many of the `offered` channels an array uses. A small one isn't worth dividing."""
    return max(min(offered, size_bytes // SMALLEST_CHUNK), 1)


def chunk_count(share_bytes: int, hops: int, chunk_bytes: int | None) -> int:
    """The number of chunks in which a share passes along so many hops. `chunk_bytes` is a written size."""
    if chunk_bytes:
        return max(-(-share_bytes // chunk_bytes), 1)
    small = min(share_bytes // SMALLEST_CHUNK, FEW_CHUNKS)
    return max(small, min(share_bytes // USUAL_CHUNK, CHUNKS_PER_HOP * hops), 1)


def ring_slices(part_bytes: int) -> int:
    """The number of messages in which a lone ring passes on a part.

    With two, as in NCCL, one is being sent while the other is on its way, which hides the latency of a step.
    """
    return 2 if part_bytes in SLICED_PARTS else 1
