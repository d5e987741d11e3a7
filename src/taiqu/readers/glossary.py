"""What a header means, from `glossary.toml`."""

import re
import tomllib
import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.resources import files
from typing import NamedTuple

from taiqu.core.tables import QUANTITIES

_DATA = tomllib.loads((files("taiqu.readers") / "glossary.toml").read_text(encoding="utf-8"))
CELLS: dict[str, list[str]] = _DATA["cells"]
ROLE_WORDS: dict[str, str] = _DATA["roles"]

CURVES = (*QUANTITIES, "kwh")
OUTWARD = {"kw": "kw_out", "kwh": "kwh_out"}
REGISTERS = ("import_kwh", "export_kwh")
ENDS = ("import_start", "import_end", "export_start", "export_end")
TOTALS = ("supply_kwh", "sales_kwh", "loss_kwh", "loss_rate", "loss_rate_pct", "last_rate_pct")
TEMPERATURES = ("temp_c", "temp_max_c", "temp_min_c")
WEATHER = (*TEMPERATURES, "humidity_pct", "wind_ms", "rain_mm")
UNITLESS = ("load", "reactive")
LIMITS = ("high_above", "negative_below", "theoretical_rate")


LONGEST_HEADER = 100  # Longer cells are prose.


class Unit(NamedTuple):
    """`value * factor + offset` is in the plain unit `kind`."""

    kind: str
    factor: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Meaning:
    name: str | None  # None for a header that the glossary lacks, which may still state a unit.
    unit: Unit | None = None
    phase: str = ""  # Or `_a`, `_b`, `_c`.
    rank: int = 0  # Among headers for one name, the lowest wins. The plain name has 0.


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def key_of(text: str) -> str:
    return re.sub(r"[\s_.·*:()\[\]【】\"-]", "", folded(text))


_UNITS = {
    spelling: Unit("celsius", 5 / 9, -160 / 9) if kind == "fahrenheit" else Unit(kind, factor)
    for kind, spellings in _DATA["units"].items()
    for spelling, factor in spellings.items()
}
_NAMES = {
    key_of(header): Meaning(name, rank=rank)
    for name, headers in _DATA["names"].items()
    for rank, header in enumerate([name, *headers])
}
_NAMES |= {
    key: Meaning("amps", None, "_n", m.rank) for key, m in _NAMES.items() if m.name == "amps_n"
}
_TERMS = {
    group: {key_of(word): term for term, words in _DATA[group].items() for word in (term, *words)}
    for group in ("events", "outcomes")
}
_KINDS = (
    dict.fromkeys((*REGISTERS, *ENDS, "supply_kwh", "sales_kwh", "loss_kwh", "kwh_out"), "kwh")
    | dict.fromkeys(("loss_rate", "loss_rate_pct", "last_rate_pct", "humidity_pct"), "pct")
    | dict.fromkeys(TEMPERATURES, "celsius")
    | {name: name for name in CURVES}
    | {"kw_out": "kw", "capacity_kva": "kva", "wind_ms": "ms", "rain_mm": "mm"}
)
_PHASED = (
    re.compile(r"(?:phase)?(?P<phase>[abc]|l[123])(?:相|phase)?(?P<rest>..+)"),
    re.compile(r"(?P<rest>.+?)(?:phase)?(?P<phase>[abc]|l[123])相?"),
)
_PHASES = {"l1": "a", "l2": "b", "l3": "c"}
_WITH_UNIT = (
    re.compile(r"(.*)[(\[【](?:单位:?)?([^()]*)[)\]】]", re.DOTALL),
    re.compile(r"(.*?)[\s_/]+([^\s_]+)", re.DOTALL),
    re.compile(r"(.*?[一-鿿])(万?[a-z%°]+)", re.DOTALL),
)


def term_of(group: str, cell: str) -> str | None:
    """The plain word for a cell, such as `cover_open` among `events`."""
    return _TERMS[group].get(key_of(cell))


def unit_of(text: str) -> Unit | None:
    return _UNITS.get(key_of(text))


def plain_unit(name: str | None) -> Unit | None:
    """What a column holds when its header states no unit."""
    if name in ("loss_rate", *LIMITS):
        return Unit("fraction")
    return Unit(_KINDS[name]) if name in _KINDS else None


@lru_cache(maxsize=4096)
def meaning_of(header: str) -> Meaning:
    if len(header) > LONGEST_HEADER:
        return Meaning(None)
    # Beside a current, (A) is the unit and not a phase.
    amps = _named(key_of(re.sub(r"[(\[]a[)\]]$", "", folded(header))))
    if amps and amps.name == "amps":
        return amps
    if found := _named(key_of(header)):
        return found
    if (unit := unit_of(header)) and unit.kind in ("kw", "kvar", "kwh"):
        return Meaning(unit.kind, unit, rank=1)
    for pattern in _WITH_UNIT:
        if parts := pattern.fullmatch(folded(header)):
            base, unit = _named(key_of(parts[1])), unit_of(parts[2])
            if unit and base:
                return with_unit(replace(base, rank=base.rank + 1), unit)
            if unit and unit.kind in CURVES and not _patterned(header):
                # A lone letter after an unknown name is more likely part of that name.
                bracketed = pattern is _WITH_UNIT[0]
                return Meaning(None, unit if bracketed or len(parts[2]) > 1 else None)
            if base and pattern is _WITH_UNIT[0] and base.name not in (*_KINDS, *UNITLESS):
                return replace(base, rank=base.rank + 1)  # A remark, as in "time (local)".
    return _patterned(header) or Meaning(None)


def with_unit(meaning: Meaning, unit: Unit) -> Meaning:
    """The unit has the last word between power and energy. One that cannot fit voids the name."""
    name = meaning.name
    if name == "reactive" and unit.kind in ("kw", "kvar"):
        name, unit = "kvar", unit._replace(kind="kvar")
    elif name in (None, "load", "kw", "kwh") and unit.kind in CURVES:
        name = unit.kind
    elif name in ("kw_out", "kwh_out") and unit.kind in OUTWARD:
        name = OUTWARD[unit.kind]
    elif name in REGISTERS and unit.kind == "kw":
        name = "kw" if name == "import_kwh" else "kw_out"
    elif name == "loss_rate" and unit.kind == "pct":
        name = "loss_rate_pct"
    elif name in TEMPERATURES and unit == _UNITS["度"]:
        unit = Unit("celsius")
    elif name not in (*_KINDS, *UNITLESS):
        return meaning
    elif _KINDS.get(name) != unit.kind:
        return Meaning(None)
    return replace(meaning, name=name, unit=unit)


def option_meaning(name: str) -> Meaning | None:
    """What NAME means in `--column HEADER=NAME`. It outranks every header."""
    found = meaning_of("unused" if name == "ignore" else name)
    if found.name is None and (unit := unit_of(name)) and unit.kind in CURVES:
        found = Meaning(unit.kind, unit)
    return replace(found, rank=-1) if found.name else None


def quantity_in(text: str) -> Meaning | None:
    """What a title or a sheet's name says that its values are."""
    text = folded(text)
    stated = re.search(r"(?:单位|units?)\s*:\s*([\w/]+)|[(\[]([\w/]+)[)\]]", text)
    unit = unit_of(stated[1] or stated[2]) if stated else None
    if unit and unit.kind in CURVES:
        return Meaning(unit.kind, unit)
    words = {"volts": "电压|voltage", "amps": "电流"}
    found = [name for name, pattern in words.items() if re.search(pattern, text)]
    return Meaning(found[0]) if len(found) == 1 else None


def _named(key: str) -> Meaning | None:
    if key in _NAMES:
        return _NAMES[key]
    for pattern in _PHASED:
        parts = pattern.fullmatch(key)
        base = parts and _NAMES.get(parts["rest"])
        if parts and base and base.name in (*CURVES, *UNITLESS):
            return replace(base, phase="_" + _PHASES.get(parts["phase"], parts["phase"]))
    return None


def _patterned(header: str) -> Meaning | None:
    key = key_of(header)
    names = (name for name, pattern in _DATA["patterns"].items() if re.fullmatch(pattern, key))
    return next((Meaning(name, rank=100) for name in names), None)
