import numpy as np
import polars as pl
from support import batch_of, long_table

from taiqu.jobs.load import LOAD


def load_of(*inputs):
    batch, context = batch_of(*inputs)
    return LOAD.run(batch, {}, context)


def roles(*names):
    return pl.DataFrame({"meter": [str(n) for n in range(len(names))], "area": "a", "role": names})


def test_the_head_meter_is_the_load_and_its_gaps_stay_gaps():
    kw = np.array([[10.0] * 24, [3.0] * 24])
    kw[0, 5] = np.nan
    tables = load_of(long_table(["0", "1"], 60, kw=kw), roles("head", "customer"))
    assert tables["load"]["kw"].to_list() == [10] * 23
    assert tables["load_daily"].select("supply_kwh", "estimated").row(0) == (240, True)


def test_without_a_head_customers_are_summed_at_the_longest_step():
    small = np.full(96, 1.0)
    small[4] = np.nan
    large = np.full(24, 5.0)
    large[2] = np.nan
    tables = load_of(
        long_table(["0"], 15, kw=small),
        long_table(["1"], 60, kw=large),
        long_table(["2"], 60, kw=np.full(24, 9.0)),
        roles("customer", "customer", "generator"),
    )
    first = tables["load"].select(pl.col("time").dt.hour(), "kw", "estimated").head(3)
    assert first.rows() == [(0, 6, False), (1, 6, True), (3, 6, False)]


def test_registers_give_the_days_supply_before_curves_do():
    readings = long_table(["0"], 60, kw_a=np.ones(48), kw_b=np.ones(48))
    registers = long_table(["0"], 1440, import_kwh=[100, 150])
    assert load_of(readings, registers, roles("head"))["load_daily"]["supply_kwh"].to_list() == [
        50,
        48,
    ]


def test_what_customers_feed_in_is_supply_too():
    registers = long_table(
        ["0", "1"], 1440, import_kwh=[[0, 600], [0, 870]], export_kwh=[[0, 200], [0, 500]]
    )
    assert load_of(registers, roles("head", "customer"))["load_daily"]["supply_kwh"][0] == 1100
