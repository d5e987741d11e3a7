import pytest

from taiqu.jobs.repair import auto
from taiqu.jobs.repair.auto import training


@pytest.fixture(autouse=True, scope="module")
def short_training():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "MOST_ROUNDS", 4)
        patch.setattr(auto, "STEPS", 100)
        yield
