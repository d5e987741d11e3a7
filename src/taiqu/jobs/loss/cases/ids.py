"""Case ids, such as TQ-7K3M-9QXD.

An id is a hash of the finding that opened the case, not a serial number. So a mistyped id, or one
from another results folder, names no other fault.
"""

import hashlib
from collections.abc import Iterable
from itertools import count

import polars as pl

from taiqu.core.tables import TEXT

DIGITS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"  # Crockford's base 32: no I, L, O or U.
PREFIX = "TQ"


def new_ids(findings: pl.DataFrame, taken: Iterable[str]) -> pl.Series:
    """An id for each row's `area`, `cause`, `meter` and `since`."""
    used, ids = set(taken), []
    parts = pl.col("area", "cause", "meter", "since")
    for text in findings.select(pl.concat_str(parts, separator="|", ignore_nulls=True)).to_series():
        candidates = (_hashed(f"{text}|{attempt}") for attempt in count())
        ids.append(next(case for case in candidates if case not in used))
        used.add(ids[-1])
    return pl.Series("case", ids, TEXT)


def _hashed(text: str) -> str:
    digits = "".join(DIGITS[byte % 32] for byte in hashlib.sha256(text.encode()).digest()[:8])
    return f"{PREFIX}-{digits[:4]}-{digits[4:]}"


def as_issued(typed: pl.Expr) -> pl.Expr:
    """An id as it was issued, whatever its case, width, spaces and hyphens. Other text stays."""
    plain = typed.str.normalize("NFKC").str.to_uppercase().str.replace_all("[^0-9A-Z]", "")
    plain = plain.str.replace_many(["O", "I", "L"], ["0", "1", "1"])
    shape = f"^{PREFIX}(.{{4}})(.{{4}})$"
    issued = plain.str.replace(shape, f"{PREFIX}-${{1}}-${{2}}")
    return pl.when(plain.str.contains(shape)).then(issued).otherwise(typed)
