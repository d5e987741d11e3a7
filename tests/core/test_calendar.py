from datetime import date

import numpy as np
import pytest

from taiqu.core.calendar import Calendar, Span
from taiqu.core.messages import InputError

FESTIVAL_2025 = Span(date(2025, 1, 25), date(2025, 2, 9))  # Saturday to Sunday.


def test_china_works_on_make_up_days_and_rests_over_the_festival():
    days = Calendar("CN").days(FESTIVAL_2025)
    worked = [day.day for day in days.dates[days.working].tolist()]
    assert worked == [26, 27, 5, 6, 7, 8]
    assert days.from_festival_days.tolist() == list(range(-4, 12))
    assert days.weekday[:3].tolist() == [5, 6, 0]


@pytest.mark.parametrize("day", [date(2014, 1, 31), date(2018, 2, 16), date(2021, 2, 12)])
def test_the_festival_moves(day):
    assert Calendar("CN").days(Span(day, day)).from_festival_days[0] == 0


def test_without_a_country_only_weekends_are_free():
    days = Calendar().days(FESTIVAL_2025)
    assert days.working.tolist() == (days.weekday < 5).tolist()
    assert not days.holiday.any()
    assert np.isnan(days.from_festival_days).all()


def test_a_year_with_unknown_make_up_days_is_named_until_the_user_lists_them():
    sunday, monday = date(2060, 2, 8), date(2060, 3, 8)
    span = Span(sunday, monday)
    assert "2060" in Calendar("CN").notes(span)[-1].text()
    own = Calendar("CN", holidays=(monday,), working_days=(sunday,))
    assert len(own.notes(span)) == 1
    assert own.days(span).working[[0, -1]].tolist() == [True, False]


def test_an_unknown_country_is_refused():
    with pytest.raises(InputError, match="XX"):
        Calendar("XX").days(FESTIVAL_2025)
