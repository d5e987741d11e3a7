import pytest

from taiqu.jobs.repair.auto import lessons


@pytest.fixture(autouse=True, scope="module")
def short_practice():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lessons, "MOST_ROUNDS", 4)
        yield
