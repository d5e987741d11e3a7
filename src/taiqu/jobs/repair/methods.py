"""The repair methods by name, and the wrapper for the caller's own."""

from collections.abc import Sequence

from taiqu.core.arrays import Floats
from taiqu.core.method import Adapter, Registry
from taiqu.jobs.repair.panel import Fill, Panel
from taiqu.jobs.repair.point import PointRepair


class RepairAdapter(Adapter[Sequence[Panel], Panel, Fill], PointRepair):
    """`predict(panel)` returns an array like `panel.values`, with NaN where it has no answer."""

    def learn(self, panels: Sequence[Panel]) -> None:
        self.fitted = self.fitted_copy([panel.copy() for panel in panels])

    def estimate(self, panel: Panel) -> Floats:
        filled = self.fitted.predict(panel.copy())
        return self.checked(filled, panel.values.shape)[panel.wanted]


METHODS = Registry(
    "repair",
    {
        "auto": "auto:AutoRepair",
        "runet": "papers.runet:RUNetRepair",
        "imvmdmc": "papers.imvmdmc:Imvmdmc",
        "autoencoder": "papers.runet:AutoencoderRepair",
        "knn": "papers.baselines:NearestNeighbours",
        "forest": "papers.baselines:RandomForest",
        "cubic": "papers.baselines:Cubic",
        "linear": "papers.baselines:Linear",
        "like-day": "papers.baselines:LikeDay",
    },
    RepairAdapter,
)
