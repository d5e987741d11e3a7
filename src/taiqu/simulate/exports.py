"""Plain tables in the layouts of a Chinese utility's systems."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

import numpy as np
import polars as pl

from taiqu.core.arrays import DAY_US
from taiqu.core.tables import Tables
from taiqu.simulate.metering import SENTINEL

ROLES = {"head": "台区总表", "customer": "用户表", "generator": "发电表"}
WEATHER = {
    "temp_c": "气温(℃)",
    "humidity_pct": "相对湿度(%)",
    "wind_ms": "风速(m/s)",
    "rain_mm": "降雨量(mm)",
    "irradiance_wm2": "辐照度(W/m2)",
}
EVENTS = {"cover_open": "电能表开盖", "reverse_flow": "潮流反向", "power_off": "停电"}
OUTCOMES = {"confirmed": "属实", "not_found": "未发现异常"}
CLOCK = [f"{minute // 60:02}:{minute % 60:02}" for minute in range(0, 1440, 15)]
METER, DAY = pl.col("meter").alias("电表资产号"), pl.col("date").alias("数据日期")


def collection_tables(tables: Tables) -> Tables:
    """What the collection system holds, by file name. Power and current lack the multiplier."""
    readings, ratios = tables["readings"], tables["meters"].select("meter", "multiplier")
    phases = dict(enumerate("abc", 1))

    def day_rows(
        channels: Mapping[object, str], names: Sequence[str], scaled: bool
    ) -> pl.DataFrame:
        rows = pl.concat(
            _day_rows(readings, channel, names).with_columns(key=pl.lit(key))
            for key, channel in channels.items()
        ).join(ratios, on="meter")
        if scaled:
            rows = rows.with_columns(
                pl.when(value == SENTINEL).then(value).otherwise(value / pl.col("multiplier"))
                for value in map(pl.col, names)
            ).with_columns(pl.col(names).round(4))
        return rows.sort("meter", "date", "key")

    def database(key: str, letter: str, channels: Mapping[object, str]) -> pl.DataFrame:
        names = [f"{letter}{point}" for point in range(1, 97)]
        keys: dict[str, str | pl.Expr] = {
            "ID": "meter",
            "DATA_DATE": "date",
            key: "key",
            "DATA_POINT_FLAG": pl.lit(1),
        }
        rows = day_rows(channels, names, scaled=letter == "P")
        return rows.with_columns(**keys).select(*keys, *names)

    amps = day_rows({f"{p.upper()}相": f"amps_{p}" for p in phases.values()}, CLOCK, scaled=True)
    hours = [f"h{hour}" for hour in range(24)]
    closed = (pl.col("time") - timedelta(1)).dt.date()
    return {
        "E_MP_POWER_CURVE": database("DATA_TYPE", "P", {1: "kw", 5: "kvar"}),
        "E_MP_VOL_CURVE": database("PHASE_FLAG", "U", {n: f"volts_{p}" for n, p in phases.items()}),
        "总表电流曲线": amps.select(
            METER,
            pl.col("multiplier").cast(pl.Int64).alias("综合倍率"),
            DAY,
            pl.lit("电流").alias("数据项"),
            pl.col("key").alias("相序"),
            *CLOCK,
        ),
        "用户电压曲线": day_rows({"电压(V)": "volts"}, hours, scaled=False).select(
            METER, DAY, pl.col("key").alias("数据项"), *hours
        ),
        "日冻结表码": tables["registers"].select(
            METER,
            closed.alias("数据日期"),
            pl.col("import_kwh").alias("正向有功总(kWh)"),
            pl.col("export_kwh").alias("反向有功总(kWh)"),
        ),
    }


def _day_rows(readings: pl.DataFrame, channel: str, names: Sequence[str]) -> pl.DataFrame:
    """A row per meter and day, from rows in order of meter and time. Other times are left out."""
    rows = readings.select("meter", "time", channel).drop_nulls(channel)
    time_us, step_us = rows["time"].to_numpy().view(np.int64), DAY_US // len(names)
    day, steps = time_us // DAY_US, time_us // step_us
    fresh = np.diff(day, prepend=-1) != 0
    fresh[rows["meter"].rle().struct["len"].cum_sum().to_numpy()[:-1]] = True
    starts = np.flatnonzero(fresh)
    line = np.arange(len(starts)).repeat(np.diff(starts, append=len(rows)))
    table, kept = np.full((len(names), len(starts)), np.nan), steps * step_us == time_us
    cells = (steps - day * len(names)) * len(starts) + line
    table.put(cells[kept], rows[channel].to_numpy()[kept])
    keys = rows[starts].select("meter", date=pl.col("time").dt.date())
    return keys.hstack(pl.DataFrame(dict(zip(names, table, strict=True)), nan_to_null=True))


def office_sheets(tables: Tables, office: str) -> Tables:
    """An office's archive and monthly loss report, by sheet name."""
    areas, area = tables["areas"].filter(office=office), pl.col("area").alias("台区编号")
    meters, monthly = (
        tables[name].join(areas, on="area", maintain_order="left") for name in ("meters", "monthly")
    )
    total = monthly.select(pl.sum("supply_kwh", "sales_kwh").round(1), area=pl.lit("合计"))
    return {
        "台区档案": areas.select(
            area,
            pl.col("name").alias("台区名称"),
            pl.col("capacity_kva").alias("台区容量（kVA）"),
            pl.col("customers").alias("用户数"),
            pl.col("office").alias("供电所"),
            pl.col("manager").alias("台区经理"),
        ),
        "电表档案": meters.select(
            area,
            METER,
            pl.col("role").replace(ROLES).alias("电表类型"),
            pl.col("multiplier").alias("综合倍率"),
            pl.col("phase").alias("接入相别"),
            pl.col("customer").alias("用户编号"),
            pl.col("customer_name").alias("用户名称"),
            pl.col("address").alias("用电地址"),
        ),
        "月度线损": pl.concat([monthly, total], how="diagonal").select(
            area,
            pl.col("month").dt.strftime("%Y年%m月").alias("统计月份"),
            pl.col("supply_kwh").alias("供电量（kWh）"),
            pl.col("sales_kwh").alias("售电量（kWh）"),
            (100 - 100 * pl.col("sales_kwh") / pl.col("supply_kwh")).round(2).alias("线损率（%）"),
        ),
    }


def weather_sheet(weather: pl.DataFrame) -> pl.DataFrame:
    stamp = pl.col("time").dt.strftime("%Y/%m/%d %H:%M")
    return weather.with_columns(stamp).rename({"time": "观测时间"} | WEATHER)


def events_sheet(events: pl.DataFrame) -> pl.DataFrame:
    times = pl.col("time", "end").dt.strftime("%Y-%m-%d %H:%M:%S")
    rows = events.select(METER, pl.col("event").replace(EVENTS), times)
    return rows.rename({"event": "事件名称", "time": "发生时间", "end": "结束时间"})


def answers_sheet(answers: pl.DataFrame) -> pl.DataFrame:
    headers = {
        "case": "工单编号",
        "outcome": "核查结果",
        "fixed_on": "处理日期",
        "by": "核查人",
        "note": "备注",
    }
    rows = answers.with_columns(pl.col("outcome").replace(OUTCOMES))
    return rows.select(*headers).rename(headers)
