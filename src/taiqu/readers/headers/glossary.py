"""What a header means, from `glossary.toml`."""

import re
import tomllib
import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.resources import files
from typing import NamedTuple

from taiqu.core.tables import QUANTITIES

GLOSSARY = tomllib.loads((files(__package__) / "glossary.toml").read_text(encoding="utf-8"))
CELLS: dict[str, list[str]] = GLOSSARY["cells"]

CURVES = (*QUANTITIES, "kwh")
ENERGIES = ("kwh", "kwh_out")
REGISTERS = ("import_kwh", "export_kwh")
ENDS = ("import_start", "import_end", "export_start", "export_end")
# Each name, and its twin for the other direction of flow.
REVERSE = {
    "kw": "kw_out",
    "kwh": "kwh_out",
    "import_kwh": "export_kwh",
    "import_start": "export_start",
    "import_end": "export_end",
}
AREA_ENERGIES = ("supply_kwh", "input_kwh", "sent_out_kwh", "feed_in_kwh", "sales_kwh", "loss_kwh")
RATES = ("loss_rate", "loss_rate_pct", "last_rate_pct")
TOTALS = (*AREA_ENERGIES, *RATES)
TEMPERATURES = ("temp_c", "temp_max_c", "temp_min_c")
WEATHER = (*TEMPERATURES, "humidity_pct", "wind_ms", "rain_mm")
UNITLESS = ("load", "reactive")
METERED = (*CURVES, "kw_out", "kwh_out", *UNITLESS, *REGISTERS, *ENDS)
LIMITS = ("high_above", "negative_below", "theoretical_rate")
RATIOS = ("multiplier", "ct", "pt")
PERSONAL = ("customer_name", "address")

LONGEST_HEADER = 100  # Longer cells are prose.
COMPOSED_RANK, PATTERN_RANK = 90, 100


class Unit(NamedTuple):
    """`value * factor + offset` is in the plain unit `kind`."""

    kind: str
    factor: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Meaning:
    name: str | None  # None for a header that the glossary lacks, which may still state a unit.
    unit: Unit | None = None
    phase: str = ""  # Or `_a`, `_b`, `_c`, `_n`.
    rank: int = 0  # Among headers for one name, the lowest wins. The plain name has 0.
    tariff: str = ""  # Empty for the total of all tariffs.


@dataclass(frozen=True)
class HeaderTerms:
    """A header or cell taken apart."""

    groups: frozenset[str]  # Keys of the glossary's `terms`.
    tariff: str = ""
    phase: str = ""
    unit: Unit | None = None

    def has(self, *groups: str) -> bool:
        return not self.groups.isdisjoint(groups)


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def key_of(text: str) -> str:
    return re.sub(r"[\s_.·*:()\[\]【】\"-]", "", folded(text))


def _inverted(table: str) -> dict[str, str]:
    return {key_of(word): name for name, words in GLOSSARY[table].items() for word in words}


_UNITS = {
    spelling: Unit("celsius", 5 / 9, -160 / 9) if kind == "fahrenheit" else Unit(kind, factor)
    for kind, spellings in GLOSSARY["units"].items()
    for spelling, factor in spellings.items()
}
_NAMES = {
    key_of(header): Meaning("amps", None, "_n", rank)
    if name == "amps_n"
    else Meaning(name, rank=rank)
    for name, headers in GLOSSARY["names"].items()
    for rank, header in enumerate([name, *headers])
}
_WORDS = {
    table: _inverted(table) | {key_of(name): name for name in GLOSSARY[table]}
    for table in ("events", "outcomes")
}
_TERMS, _TARIFFS = _inverted("terms"), _inverted("tariffs")
_PHASES = {"l1": "a", "l2": "b", "l3": "c"} | {p + end: p for p in "abc" for end in ("", "相")}
_FLOW_UNITS = {text: unit for text, unit in _UNITS.items() if unit.kind in ("kw", "kvar", "kwh")}
_TOKENS = sorted({*_TERMS, *_TARIFFS, *_PHASES, *_FLOW_UNITS, "phase"}, key=len, reverse=True)
_TOKEN = re.compile(
    "|".join(
        rf"(?<![a-z]){text}(?![a-z])" if text.isascii() and len(text) == 1 else re.escape(text)
        for text in _TOKENS
    )
)
_KINDS = (
    dict.fromkeys((*REGISTERS, *ENDS, *AREA_ENERGIES, "kwh_out"), "kwh")
    | dict.fromkeys((*RATES, "humidity_pct"), "pct")
    | dict.fromkeys(TEMPERATURES, "celsius")
    | {name: name for name in CURVES}
    | {"kw_out": "kw", "capacity_kva": "kva", "wind_ms": "ms", "rain_mm": "mm"}
)
_PHASED = (
    re.compile(r"(?:phase)?(?P<phase>[abc]|l[123])(?:相|phase)?(?P<rest>..+)"),
    re.compile(r"(?P<rest>.+?)(?:phase)?(?P<phase>[abc]|l[123])相?"),
)
_WITH_UNIT = (
    re.compile(r"(.*)[(\[【](?:单位:?)?([^()]*)[)\]】]", re.DOTALL),
    re.compile(r"(.*?)[\s_/]+([^\s_]+)", re.DOTALL),
    re.compile(r"(.*?[一-鿿])([万亿]?[a-z%°]+)", re.DOTALL),
)


def plain_word(table: str, cell: str) -> str | None:
    """Such as `cover_open` for 开盖, among `events`."""
    return _WORDS[table].get(key_of(cell))


@lru_cache(maxsize=4096)
def role_of(word: str) -> str | None:
    """A key of the glossary's `roles`. A code may stand first, as in 02-台区供电考核."""
    for role, pattern in GLOSSARY["roles"].items():
        if re.fullmatch(rf"(?x) \d* ({pattern}) ((电能?|计量)?表计?|计量点|meter)?", key_of(word)):
            return role
    return None


def hints_at(topic: str, text: str) -> bool:
    """Whether part of a word suggests this topic: enough for a question, never for a decision."""
    return bool(re.search(GLOSSARY["hints"][topic], key_of(text)))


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
    if named := _named(key_of(header)):
        return named
    if (unit := unit_of(header)) and unit.kind in ("kw", "kvar", "kwh"):
        return Meaning(unit.kind, unit, rank=1)
    stated = None
    for pattern in _WITH_UNIT:
        if parts := pattern.fullmatch(folded(header)):
            base, unit = _named(key_of(parts[1])), unit_of(parts[2])
            bracketed = pattern is _WITH_UNIT[0]
            if unit and base and base.name != "date":  # "Day kWh" is a tariff.
                return with_unit(replace(base, rank=base.rank + 1), unit)
            if unit and unit.kind in CURVES:
                # A lone letter after an unknown name is more likely part of that name.
                stated = unit if bracketed or len(parts[2]) > 1 else None
                if parts[2] == "a" and (inner := meaning_of(parts[1].strip()).unit):
                    stated = inner  # As in "Flat 3 kWh (A)", where A is a phase.
                break
            if base and bracketed and base.name not in (*_KINDS, *UNITLESS):
                return replace(base, rank=base.rank + 1)  # A remark, as in "time (local)".
    return _composed(header) or _patterned(header) or Meaning(None, stated)


def terms_of(text: str) -> HeaderTerms | None:
    """None unless every part of the text is a term."""
    text = re.sub(r"(off|on|feed|rate|tariff)[ _-](?=peak|in\b|\d)", r"\1", folded(text))
    # The E_MP tables number their tariffs.
    text = re.sub(r"^([pr])ap_?([re])_?([1-4])$", _spelt_out, text)
    tokens = _TOKEN.findall(text)
    if not tokens or "".join(tokens) != re.sub(r"[\s_.·*:/,()\[\]【】-]", "", text):
        return None
    return HeaderTerms(
        frozenset(_TERMS[token] for token in tokens if token in _TERMS),
        next((_TARIFFS[token] for token in tokens if token in _TARIFFS), ""),
        next(("_" + _PHASES[token] for token in tokens if token in _PHASES), ""),
        next((_FLOW_UNITS[token] for token in tokens if token in _FLOW_UNITS), None),
    )


def with_unit(meaning: Meaning, unit: Unit) -> Meaning:
    """The unit has the last word between power and energy. One that cannot fit voids the name."""
    name = meaning.name
    if name == "reactive" and unit.kind in ("kw", "kvar"):
        name, unit = "kvar", unit._replace(kind="kvar")
    elif name in (None, "load", "kw", "kwh") and unit.kind in CURVES:
        name = unit.kind
    elif name in ("kw_out", "kwh_out") and unit.kind in REVERSE:
        name = REVERSE[unit.kind]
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


def qualified(column: Meaning, cell: str) -> Meaning | None:
    """What a column holds in the rows that this cell labels, such as 电压 or 反向有功(峰).

    None for a quantity that is not used, and for a cell that names none.
    """
    terms, named = terms_of(cell), meaning_of(cell)
    general = column.name in (None, *UNITLESS)
    measures = ("power", "energy", "amount", "register", "reactive")
    if terms and not terms.unit and not general:
        if column.name in ENDS and terms.has("reactive", "power"):
            return None
        if column.name in ENDS or not terms.has(*measures):  # Only a direction, tariff or phase.
            name = (
                REVERSE.get(str(column.name), column.name) if terms.has("export") else column.name
            )
            tariff, phase = terms.tariff or column.tariff, terms.phase or column.phase
            return replace(column, name=name, tariff=tariff, phase=phase)
    if named.name not in (*METERED, *TOTALS) or column.name in ENDS:
        return None
    if column.unit and not named.unit and (fitted := with_unit(named, column.unit)).name:
        named = fitted
    elif named.name == "load" and column.name == "kw":
        named = replace(named, name="kw")
    return replace(named, phase=named.phase or column.phase, rank=max(named.rank, 1))


def option_meaning(name: str) -> Meaning | None:
    """What NAME means in `--column HEADER=NAME`. It outranks every header."""
    meaning = meaning_of("unused" if name == "ignore" else name)
    if meaning.name is None and (unit := unit_of(name)) and unit.kind in CURVES:
        meaning = Meaning(unit.kind, unit)
    return replace(meaning, rank=-1) if meaning.name else None


def units_in(titles: str) -> dict[str, Unit]:
    """By kind, the units of power and energy that a title or a footnote states."""
    if not titles.strip():
        return {}
    text = re.sub(r"(?<=[w瓦])[.·* ](?=[h时](?![a-z]))", "", folded(titles))
    label = r"(?:单位(?:均?[为是])?|\bunits?\b|\buom\b|\bin\b)\s*:?\s*"
    listings = re.findall(
        label + r"([\w/·%]+(?:\s*[、,;]\s*[\w/·%]+)*)|[(\[]([\w/·%、, ]+)[)\]]", text
    )
    words = [word for listing in listings for word in re.split(r"[、,;]", "".join(listing))]
    words += re.findall(r"[万亿](?:千瓦时|kwh|度)|兆瓦时|(?<![a-z])[mg]wh", text)  # Need no label.
    units = [unit for word in words if (unit := unit_of(word)) and unit.kind in CURVES]
    return {unit.kind: unit for unit in reversed(units)}


def quantity_in(titles: str) -> Meaning | None:
    """What a title or a sheet's name says that its values are."""
    if len(units := units_in(titles)) == 1:
        return Meaning(*units.popitem())
    words = {"volts": "电压(?!等级)|voltage", "amps": "电流"}
    named = [name for name, pattern in words.items() if re.search(pattern, folded(titles))]
    return Meaning(named[0]) if len(named) == 1 else None


def _named(key: str) -> Meaning | None:
    if key in _NAMES:
        return _NAMES[key]
    for pattern in _PHASED:
        parts = pattern.fullmatch(key)
        base = parts and _NAMES.get(parts["rest"])
        if parts and base and base.name in (*CURVES, *UNITLESS):
            return replace(base, phase="_" + _PHASES[parts["phase"]])
    return None


def _spelt_out(code: re.Match[str]) -> str:
    words = {"p": "正向", "r": "反向"}[code[1]], {"r": "示值", "e": "电量"}[code[2]]
    return f"{''.join(words)}费率{code[3]}"


def _composed(header: str) -> Meaning | None:
    terms = terms_of(header)
    if terms is None or _says_too_little(header, terms) or not (name := _composed_name(terms)):
        return None
    meaning = Meaning(name, None, terms.phase, COMPOSED_RANK, terms.tariff)
    if terms.has("export") and name in REVERSE:
        meaning = replace(meaning, name=REVERSE[name])
    meaning = with_unit(meaning, terms.unit) if terms.unit else meaning
    # Only energy has tariffs, and a register is one for all phases.
    odd_tariff = terms.tariff and _KINDS.get(meaning.name or "") != "kwh"
    odd_phase = terms.phase and meaning.name not in (*CURVES, *UNITLESS)
    return Meaning("unused", rank=COMPOSED_RANK) if odd_tariff or odd_phase else meaning


def _says_too_little(header: str, terms: HeaderTerms) -> bool:
    """A column "Active" may be a flag, and "T1 (kWh)" or "Meter A (kWh)" one of several meters."""
    key = key_of(header)
    lone_word = key.isascii() and key in (*_TERMS, *_TARIFFS) and "peak" not in key
    lone_code = re.fullmatch(r"(t\d|[hn]t)([kmg]?wh?)?", key)
    return bool(lone_word or lone_code) or (terms.groups <= {"filler"} and not terms.tariff)


def _composed_name(terms: HeaderTerms) -> str | None:
    """For the forward direction, and before the unit has its say."""
    directed = terms.has("import", "export")
    if terms.has("reactive"):
        is_power = terms.has("power") or (terms.unit and terms.unit.kind == "kvar")
        return "reactive" if is_power and not terms.has("export") else "unused"
    if terms.has("power"):
        return "kw" if terms.has("export") else "load"
    if terms.has("energy", "amount") and not terms.has("register"):
        if terms.has("opening"):  # The period before.
            return "unused"
        return "kwh" if terms.has("energy") or directed or terms.tariff else "load"
    if terms.has("opening", "closing"):
        dated = terms.groups <= {"opening", "closing"} and not terms.tariff  # "Start" is a time.
        return None if dated else "import_start" if terms.has("opening") else "import_end"
    if terms.unit and not terms.has("register") and (terms.phase or not directed):
        return terms.unit.kind
    return "import_kwh" if directed or terms.tariff or terms.has("active", "register") else None


def _patterned(header: str) -> Meaning | None:
    key = key_of(header)
    names = (name for name, pattern in GLOSSARY["patterns"].items() if re.fullmatch(pattern, key))
    return next((Meaning(name, rank=PATTERN_RANK) for name in names), None)
