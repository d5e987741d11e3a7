import pytest

from taiqu.jobs.repair import auto


@pytest.fixture(autouse=True, scope="package")
def short_practice():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(auto, "PRACTICE_ROUNDS", 4)
        yield
