import pytest

from taiqu.readers.headers.glossary import meaning_of, option_meaning


@pytest.mark.parametrize(
    ("header", "name", "phase", "factor"),
    [
        ("电流(A)", "amps", "", 1),
        ("Current [A]", "amps", "", 1),
        ("电流A", "amps", "_a", 1),
        ("B相电流（A）", "amps", "_b", 1),
        ("电压(A)", "volts", "_a", 1),
        ("Voltage L3 (kV)", "volts", "_c", 1000),
        ("Ub", "volts", "_b", 1),
        ("KW_C", "kw", "_c", 1),
        ("demand_MW", "kw", "", 1000),
        ("有功功率W", "kw", "", 0.001),
        ("A相无功功率(var)", "kvar", "_a", 0.001),
        ("energy(kWh/hh)", "kwh", "", 1),
        ("正向有功总(MWh)", "import_kwh", "", 1000),
        ("反向有功(kW)", "kw_out", "", 1),
        ("供电量（万千瓦时）", "supply_kwh", "", 10_000),
        ("Time (local)", "time", "", 1),
        ("峰电量(kWh)", "kwh", "", 1),
        ("平安小区", None, "", 1),
        ("power (hp)", None, "", 1),
        ("house_a", None, "", 1),
        ("Energy Wh (A)", "kwh", "_a", 0.001),
        ("日冻结反向有功总示值", "export_kwh", "", 1),
        ("上期反向表码", "export_start", "", 1),
        ("Active Export (kW)", "kw_out", "", 1),
        ("正向无功总", "unused", "", 1),
        ("上月供电量", "unused", "", 1),
        ("Meter A (kWh)", None, "", 1),
        ("T1 (kWh)", None, "", 1),
        ("Active", None, "", 1),
        ("反向有功电量占比", None, "", 1),
    ],
)
def test_headers(header, name, phase, factor):
    found = meaning_of(header)
    assert (found.name, found.phase, found.unit.factor if found.unit else 1) == (
        name,
        phase,
        factor,
    )


@pytest.mark.parametrize(
    ("given", "name", "factor"),
    [
        ("w", "kw", 0.001),
        ("mw", "kw", 1000),
        ("wh", "kwh", 0.001),
        ("supply_mwh", "supply_kwh", 1000),
    ],
)
def test_an_option_may_carry_another_unit(given, name, factor):
    found = option_meaning(given)
    assert (found.name, found.unit.factor) == (name, factor)
