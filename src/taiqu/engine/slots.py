"""Areas are hashed to slots. A batch is a range of slots."""

import hashlib

SLOTS = 2**14


def slot_of(area: str, seed: int) -> int:
    """Stored results name their parts by slot, so this must never change."""
    return int.from_bytes(hashlib.sha256(f"{seed} {area}".encode()).digest()[:4]) % SLOTS
