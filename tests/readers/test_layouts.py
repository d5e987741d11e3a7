"""Each case is a file's lines, the columns of a plain table, and the rows that it must give."""

import re

import polars as pl
import pytest

from taiqu.core.questions import QuestionError

HOURS = ",".join(f"U{n}" for n in range(1, 25))
DAYS = ",".join(map(str, range(1, 32)))
TOTALS = "daily date supply_kwh sales_kwh"
MONTHS = "monthly month supply_kwh sales_kwh"
KW = "readings time kw"
DIALS = "registers time import_kwh export_kwh"
USE = "registers time period_days period_import_kwh"
ROLES = "meters meter role"

CASES = {
    "a unit in the title": (
        ["单位：万千瓦时、%", "台区编号,月份,供电量,售电量", "T,2025-01,2,1.9"],
        MONTHS,
        ["01-01 20000 19000"],
    ),
    "a unit in a footnote": (
        ["台区编号,月份,供电量,售电量", "T,2025-01,2,1.9", "注：电量单位为MWh"],
        MONTHS,
        ["01-01 2000 1900"],
    ),
    "a unit on one of two headers": (
        ["台区编号,月份,供电量(万kWh),售电量", "T,2025-01,2,1.9"],
        MONTHS,
        ["01-01 20000 19000"],
    ),
    "a unit on each row": (
        ["台区编号,月份,供电量,售电量,单位", "T,2025-01,2,1.9,万度", "T,2025-02,200,190,kWh"],
        MONTHS,
        ["01-01 20000 19000", "02-01 200 190"],
    ),
    "a unit that names each row's quantity": (
        ["time,value,uom", "2025-01-01 00:00,1500,W", "2025-01-01 00:00,0.23,kV"],
        "readings kw volts",
        ["1.5 -", "- 230"],
    ),
    "a unit above a row per day": (
        ["单位：W", f"表号,日期,{HOURS.replace('U', 'P')}", "m,2025-01-01" + ",1500" * 24],
        "readings kw",
        ["1.5"] * 24,
    ),
    "two dials under one id": (
        ["户号,数据日期,正向有功总"]
        + [f"U,2025-01-0{d},{kwh + d}" for d in range(1, 9) for kwh in (300, 7000)],
        "registers meter day_unknown",
        ["U True"] * 16,
    ),
    "a ruined id on a sheet that is its own archive": (
        [
            "台区编号,表号,电表类型,数据日期,示值",
            "T,1,总表,2025-01-02,5",
            "T,3.3E+21,户表,2025-01-02,4",
        ],
        "problems code area start end",
        ["unreadable T - -", "meter_lost T 01-01 01-03"],
    ),
    "energy sent out": (
        ["台区编号,日期,输入电量,输出电量,售电量", "T,2025-01-01,100,20,77"],
        TOTALS,
        ["01-01 100 97"],
    ),
    "a rate that shows the supply to be net": (
        ["台区编号,日期,输入电量,输出电量,售电量,线损率", "T,2025-01-01,120,20,95,5"],
        TOTALS,
        ["01-01 100 95"],
    ),
    "a loss that shows an unknown energy to be supply": (
        ["台区编号,日期,供电量,光伏电量,售电量,损失电量", "T,2025-01-01,80,20,95,5"],
        TOTALS,
        ["01-01 100 95"],
    ),
    "a rate that shows an unknown energy not to count": (
        ["台区编号,日期,供电量,光伏电量,售电量,线损率", "T,2025-01-01,100,20,95,0.05"],
        TOTALS,
        ["01-01 100 95"],
    ),
    "one row that contradicts its rate": (
        ["台区编号,日期,供电量,售电量,线损率"]
        + [f"T,2025-01-0{day},100,{kwh},5" for day, kwh in ((1, 95), (2, 59), (3, 95))],
        TOTALS,
        ["01-01 100 95", "01-02 - -", "01-03 100 95"],
    ),
    "a daily rate in place of sales": (
        ["台区编号,日期,供电量,线损率", "T,2025-01-01,100,0.5%"],
        TOTALS,
        ["01-01 100 99.5"],
    ),
    "a date in the title": (
        ["统计日期：2025-03-01 导出时间：2025-03-02 08:00", "台区编号,供电量,售电量", "T,100,95"],
        TOTALS,
        ["03-01 100 95"],
    ),
    "a column per date": (
        ["日电量", "户号,2025/1/10,2025/1/2,合计", "01,5,3,8", "制表人：张三"],
        USE,
        ["01-02 - -", "01-03 1 3", "01-11 1 5"],
    ),
    "a column per day of the row's month": (
        ["日冻结示值", f"表号,年月,{DAYS}", "m,202502,7" + "," * 30],
        "registers time import_kwh",
        ["02-01 7", *(f"02-{day:02} -" for day in range(2, 29))],
    ),
    "a column per day of the title's month": (
        ["2025年3月", "台区编号,指标,1日,2日", "T,供电量,100,200", "T,售电量,95,180"],
        TOTALS,
        ["03-01 100 95", "03-02 200 180"],
    ),
    "months above their quantities": (
        ["台区编号,2025年1月,,2025年2月,", ",供电量,售电量,供电量,售电量", "T,100,95,200,180"],
        MONTHS,
        ["01-01 100 95", "02-01 200 180"],
    ),
    "a meter's energy per month": (
        ["户号,电费年月,结算电量", "1,202502,120"],
        USE,
        ["02-01 - -", "03-01 28 120"],
    ),
    "a register's header on energy": (
        ["time,Import kWh"] + [f"2025-01-01 {hour}:00,{1 + hour % 2}" for hour in range(10)],
        KW,
        [f"01-01{f' {hour:02}:00' * (hour > 0)} {1 + hour % 2}" for hour in range(10)],
    ),
    "bills with both dates": (
        ["表号,上次抄表日期,本次抄表日期,起码,止码", "m,2025-01-20,2025-02-20,1,2"],
        "registers time import_kwh billed",
        ["01-20 1 True", "02-20 2 True"],
    ),
    "bills with one date": (
        ["表号,电费年月,抄表日期,上次示数,本次示数", "m,202502,2025-02-20,1,2"],
        "registers time import_kwh billed",
        ["02-20 2 True"],
    ),
    "a billing period in one cell": (
        ["表号,计费周期,上期示数,本期示数", "m,2025-01-21至2025-02-20,1,2"],
        "registers time import_kwh",
        ["01-21 1", "02-21 2"],
    ),
    "bills by tariff and direction": (
        [
            "表号,电费年月,示数类型,上次示数,本次示数",
            *("m,202502,有功(峰),60,120", "m,202502,无功(总),1,2"),
            *("m,202502,反向有功(总),4,8", "m,202502,有功(谷),40,80"),
        ],
        DIALS,
        ["02-01 100 4", "03-01 200 8"],
    ),
    "tariffs with no total": (
        ["表号,数据日期,尖,峰,谷,尖,峰,谷", "m,2025-01-01,,2,3,0,1,1", "m,2025-01-02,,,4,0,1,2"],
        DIALS,
        ["01-01 5 2", "01-02 - 3"],
    ),
    "a register for each phase": (
        ["time,Energy Wh (A),Energy Wh (B)"]
        + [f"2025-01-0{day},900{day}00,800{day}00" for day in (1, 2, 3)],
        "registers time import_kwh",
        ["01-01 1700.2", "01-02 1700.4", "01-03 1700.6"],
    ),
    "directions in rows": (
        ["time,flow,kW", "2025-01-01 01:00,Export,0.5", "2025-01-01 01:00,Import,2"],
        "readings kw kw_out",
        ["2 0.5"],
    ),
    "directions in a meter's columns": (
        ["time,H1 import (kW),H1 export (kW),Shop (kW)", "2025-01-01 01:00,2,0.5,3"],
        "readings meter kw kw_out",
        ["H1 2 -", "H1 - 0.5", "Shop 3 -"],
    ),
    "a tariff that only tells the time of day": (
        ["数据时间,时段,电量", "2025-01-01 07:00,谷,1", "2025-01-01 08:00,峰,2"],
        KW,
        ["01-01 07:00 1", "01-01 08:00 2"],
    ),
    "a stamp in five columns": (
        ["年,月,日,时,分,功率(kW)", "2025,1,2,3,0,1", "2025,1,2,3,15,2"],
        KW,
        ["01-02 03:00 1", "01-02 03:15 2"],
    ),
    "a date and a clock under unknown headers": (
        ["Jour;Heure;P (kW)", "20250513;05:00;1,5", "20250513;05:30;2,5"],
        KW,
        ["05-13 05:00 1.5", "05-13 05:30 2.5"],
    ),
    "numbered intervals": (
        ["日期,时点,电量", *(f"2025-01-01,{n},1" for n in (1, 2, 3, 96))],
        KW,
        ["01-01 4", "01-01 00:15 4", "01-01 00:30 4", "01-01 23:45 4"],
    ),
    "roles under an unknown header, and a check meter": (
        ["表号,性质,主副表标志", "1,总表,1", "2,户表,1", "3,总表,0"],
        "meters meter role removed",
        ["1 head -", "2 customer -", "3 customer 1900-01-01"],
    ),
    "dates that stand for none": (
        ["表号,安装日期,拆除日期", "1,9999-12-31,1900-01-01", "2,0000-00-00,2025-01-02"],
        "meters meter installed removed",
        ["1 - -", "2 - 01-02"],
    ),
    "a unit anywhere in the title": (
        ["月报（电量以万kW.h计）", "台区编号,月份,供电量,售电量", "T,2025-01,2,1.9"],
        MONTHS,
        ["01-01 20000 19000"],
    ),
    "times of day that lost their zeros": (
        ["日期,时间,功率(kW)", *(f"2025-01-01,{hhmm},1" for hhmm in (0, 30, 100))],
        KW,
        ["01-01 1", "01-01 00:30 1", "01-01 01:00 1"],
    ),
    "a billing period beside each day's date": (
        ["表号,计费周期,数据日期,示值", "m,2025-01-01至2025-01-31,2025-01-09,5"],
        "registers time",
        ["01-09"],
    ),
    "a header that says end": (
        ["Date and End Time,kw", "2025-01-01 05:30,1", "2025-01-01 06:00,2"],
        KW,
        ["01-01 05:00 1", "01-01 05:30 2"],
    ),
    "an interval in one cell": (
        ["时间段,电量(kWh)", "2025-01-01 00:15~00:30,1", "2025-01-01 00:30~00:45,2"],
        KW,
        ["01-01 00:15 4", "01-01 00:30 8"],
    ),
    "Oracle's dates": (
        ["DATA_TIME,kw", "02-1月 -25 12.15.00.000000 上午,1", "01-12月-25 01.15.00.000000 下午,2"],
        KW,
        ["01-02 00:15 1", "12-01 13:15 2"],
    ),
    "cells that were merged": (
        ["台区编号,表号,倍率", "T,1,20", ",2,1", "U,3,40", ",4,"],
        "meters area meter multiplier",
        ["T 1 20", "T 2 1", "U 3 40", "U 4 -"],
    ),
    "spot readings of the neutral": (
        ["表号,数据时间,A相电流,零线电流"] + [f"m,2025-01-0{day} 10:00,1,2" for day in (1, 2, 3)],
        "readings amps_a amps_n",
        ["1 2"] * 3,
    ),
    "roles as whole terms": (
        [
            "台区编号,表号,电表类型",
            "T,1,台区考核",
            "T,2,公变用户",
            "T,3,光伏发电表",
            "T,4,单相智能表",
        ],
        ROLES,
        ["1 head", "2 customer", "3 generator", "4 -"],
    ),
    "roles in codes and in another column": (
        ["表号,电表类型,用户类型,主用途类型", "1,三相表,,02", "2,,低压居民,", "3,,渔业,"],
        ROLES,
        ["1 head", "2 customer", "3 -"],
    ),
    "a meter for sales and for feed-in": (
        ["表号,主用途类型", "1,售电侧结算", "1,发电上网关口", "2,发电上网关口"],
        "meters meter role feed_in",
        ["1 customer False", "2 customer True"],
    ),
    "an archive with the date of its export": (
        ["统计日期,表号,户名,相别,倍率", "2025-01-01,1,张三,A相,1"],
        "meters meter customer_name phase",
        ["1 张三 A"],
    ),
    "an archive that was formatted and summed": (
        ["供电所,表号,倍率", '一所,"4,100,020,000",1', "合计,1,1"],
        "meters meter",
        ["4100020000"],
    ),
    "an archive with each meter's first reading": (
        ["2025年3月电表档案", "表号,倍率,安装日期,建档于,起码", "1,40,2020-01-01,2020-02-02,0"],
        "meters meter multiplier",
        ["1 40"],
    ),
    "a meter's other ids": (
        ["计量点编号,电能表资产编号,倍率", "77,1,1"],
        "meter_aliases meter alias",
        ["1 77"],
    ),
    "an area's limits in per cent and in fractions": (
        ["台区编号,理论线损率,合理区间上限(%),合理区间下限", "T,2.5,0.04,-1"],
        "areas theoretical_rate high_above negative_below",
        ["0.025 0.04 -0.01"],
    ),
    "events": (
        [
            "表号,事件名称,发生时间,恢复时间",
            "m,B相失流,2025-01-01 01:00,2025-01-02",
            "m,清零,2025-01-03,",
        ],
        "events time end event",
        ["01-01 01:00 01-02 current_loss", "01-03 - 清零"],
    ),
    "a filled-in worklist": (
        ["工单编号,台区编号,电表编号,核查结果,处理日期", "C1,T,m,属实,2025/1/2", "C2,T,n,,"],
        "answers case outcome fixed_on",
        ["C1 confirmed 01-02"],
    ),
}

# The file, the question's code and column, and a column that the first answer gives.
ASKED = [
    (["表号,电表类型,所属配变", "1,总表,T"], "area_id 所属配变 area"),
    (
        ["台区编号,日期,充电桩(kWh)", "T,2025-01-01,5", "T,2025-01-02,6"],
        "column_daily 充电桩(kWh) supply_kwh",
    ),
    (
        ["台区编号,表号,电表类型,K", "T,1,总表,40", "T,2,户表,1", "T,3,户表,1"],
        "multiplier K multiplier",
    ),
    (["表号,计量装置变比", "1,400/5"], "multiplier 计量装置变比 multiplier"),
    (["台区编号,表号,电表类型", "T,1,总表", "T,2,光伏发电户"], "role 电表类型 role"),
    (["台区编号,表号,用户类别", *(f"T,{n},公变" for n in range(5))], "role 用户类别 role"),
    (["台区编号,户号,表计出厂号", "T,1,55"], "meter_id 表计出厂号 customer"),
    (
        ["数据日期,户号,设备,示值"] + [f"2025-01-0{d},U,{m},{d}" for d in (1, 2) for m in (55, 56)],
        "meter 设备 customer",
    ),
    (["表号,数据日期,示值,倒送数", "m,2025-01-01,5,1"], "export 倒送数 export_kwh"),
    (["表号,数据日期,正向有功总电量", "m,2025-01-01,5"], "cumulative 正向有功总电量 period_days"),
    (
        ["台区编号,日期,供电量,上网电量,售电量", "T,2025-01-01,80,20,95"],
        "energy 上网电量 sales_kwh",
    ),
    (
        ["台区编号,月份,供电量,线损率", "T,2025-01,9,0.05", "U,2025-01,9,0.9"],
        "percent 线损率 loss_rate",
    ),
    (["台区编号,月份,供电量,售电量,线损率", "T,2025-01,100,80,5"], "stated_loss 线损率 sales_kwh"),
]


def written(cell):
    if cell is None:
        return "-"
    text = f"{cell:g}" if isinstance(cell, float) else str(cell)
    return re.sub(r"^2025-| 00:00:00$|(?<=:\d\d):00$", "", text)


@pytest.mark.parametrize(("lines", "columns", "rows"), CASES.values(), ids=CASES)
def test_layout(read_text, lines, columns, rows):
    table, *names = columns.split()
    found = read_text("\n".join(lines))[table].select(names)
    assert sorted(" ".join(map(written, row)) for row in found.rows()) == sorted(rows)


@pytest.mark.parametrize(("lines", "expected"), ASKED, ids=[case[1].split()[0] for case in ASKED])
def test_what_would_decide_a_figure_is_asked(read_text, lines, expected):
    code, header, column = expected.split()
    with pytest.raises(QuestionError) as caught:
        read_text("\n".join(lines))
    (question,) = caught.value.questions
    assert (question.code, question.column) == (f"read.ask_{code}", header)
    assert header in question.sample_rows[0] and header in question.message.text("zh")
    tables = read_text("\n".join(lines), **question.choices[0].settings)
    assert any(column in rows.columns for rows in tables.values() if isinstance(rows, pl.DataFrame))


def test_nothing_is_asked_where_no_figure_depends_on_it(read_text):
    assert read_text("表号,台区编号,互感器系数\n1,T,1\n2,T,\n")["meters"].width == 2
    assert (
        read_text("台区编号,日期,供电量,上网电量,售电量\nT,2025-01-01,80,0,75\n")["daily"].width
        == 4
    )


def test_tariffs_that_do_not_sum_are_reported_and_the_total_is_used(read_text):
    rows = [f"m,2025-01-0{day},{total},40,60" for day, total in ((1, 100), (2, 110), (3, 100))]
    tables = read_text("\n".join(["ID,DATA_DATE,PAP_R,PAP_R1,PAP_R2", *rows]))
    assert tables["registers"]["import_kwh"].to_list() == [100, 110, 100]
    assert tables["problems"]["code", "meter"].rows() == [("tariffs_differ", "m")]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            f"ID,DATA_DATE,PHASE_FLAG,{HOURS.replace('U', 'C')}\n7,2025-01-01,0" + ",1" * 24,
            "power_factor",
        ),
        ("rank,area,cause,meter,confidence\n1,T,wrong_area,m,0.9\n", "own_report"),
        ("供电单位,月份,供电量,售电量\n一所,2025-01,100,95\n", "office_totals"),
        ("台区编号,日期,采集成功率\nT,2025-01-01,99\n", "unknown_table"),
        ("工单编号,台区编号,电表编号,核查结果\nC1,T,m,\n", "no_answers"),
    ],
)
def test_tables_that_are_passed_over(read_text, text, reason):
    assert read_text(text) == {"notes": [reason]}


def test_a_files_own_options_outrank_the_general_ones(read_text):
    own = {"a.*": {"side": "secondary", "register_day": "closes"}}
    assert "secondary" not in read_text("time,kw\n2025-01-01,1", side="secondary")["readings"]
    assert read_text("time,kw\n2025-01-01,1", side="primary", file=own)["readings"]["secondary"][0]
    tables = read_text("表号,日期,示值\nm,2025-01-01,1", register_day="opens", file=own)
    assert written(tables["registers"]["time"][0]) == "01-02"
