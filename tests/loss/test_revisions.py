from datetime import date, timedelta

import polars as pl

from taiqu.jobs.loss.balance import revisions

FIRST = date(2025, 1, 1)


def loss_table(days):
    rows = [(area, FIRST + timedelta(day)) for area in "ABC" for day in range(days)]
    figures = dict.fromkeys(revisions.FIGURES, 10.0) | {"loss_rate": 0.03}
    table = pl.DataFrame(rows, ["area", "date"], orient="row")
    return table.with_columns(**figures, loss_class=pl.lit("normal"))


def test_only_changed_days_are_listed_however_many_blocks_are_joined_at_once(monkeypatch):
    monkeypatch.setattr(revisions, "JOINED_ROWS", revisions.BLOCK_DAYS)
    before, now = loss_table(100), loss_table(101)
    now[3, "loss_kwh"], now[4, "loss_kwh"] = 11.0, 9.0  # Their sum stays.
    now[101 + 50, "sales_kwh"] = 10.001  # Too small to list.
    now[202 + 99, "loss_class"] = "high"
    rows = revisions.revised(before.lazy(), now.reverse().lazy())
    days = [(area, (day - FIRST).days) for area, day in rows["area", "date"].rows()]
    assert days == [("A", 3), ("A", 4), ("C", 99)]
    assert rows["loss_kwh_before", "loss_kwh"].row(0) == (10, 11)
    for same in (before, before.clear()):
        assert revisions.revised(same.lazy(), before.lazy()).equals(rows.clear())
