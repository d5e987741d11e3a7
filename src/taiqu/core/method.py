"""The one shape of a method in every job: `fit` on a sample of areas, then `predict` for a case."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar

import cloudpickle
import numpy as np

from taiqu.core.arrays import Floats
from taiqu.core.extras import import_needed
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import Job, Settings, method_name
from taiqu.core.step import Model

Sample = TypeVar("Sample")
Case = TypeVar("Case")
Estimate = TypeVar("Estimate")
PICKLED = "estimator.pickle"


class Estimator(Protocol):
    """The caller's own method. It may also have `fit(sample)` and a `name`."""

    def predict(self, case: Any, /) -> Any: ...


def sklearn_kind(estimator: Any) -> str | None:
    """`regressor`, `classifier` and so on, for an estimator that takes scikit-learn's matrices."""
    tags = getattr(estimator, "__sklearn_tags__", None)
    return tags().estimator_type if tags and not isinstance(estimator, type) else None


class Method(Generic[Sample, Case, Estimate]):
    """The base of the built-in methods. All that one learns is in `model`, as files to store."""

    label = ""  # Its name in results.

    def __init__(self, settings: Settings, model: Model | None = None) -> None:
        self.settings, self.model = settings, model or {}

    def fit(self, sample: Sample, /) -> Self:
        """Learns what areas have in common. The sample may be empty."""
        return self

    def predict(self, case: Case, /) -> Estimate:
        raise NotImplementedError


class Adapter(Method[Sample, Case, Estimate]):
    """The base of each job's wrapper around the caller's object, which adds bands to its values."""

    def __init__(self, settings: Settings, estimator: Any) -> None:
        super().__init__(settings)
        self.estimator = estimator

    @property
    def is_usable(self) -> bool:
        """A class is no use, nor an object whose `predict` takes a matrix."""
        estimator = self.estimator
        foreign = isinstance(estimator, type) or sklearn_kind(estimator)
        return hasattr(estimator, "predict") and not foreign

    def fitted_copy(self, sample: Sample) -> Any:
        """The caller's object itself is never changed."""
        estimator = deepcopy(self.estimator)
        if hasattr(estimator, "fit"):
            estimator.fit(sample)
        return estimator

    def checked(self, values: Any, shape: tuple[int, ...]) -> Floats:
        """What the caller's `predict` returned, which must have this shape. NaN is no answer."""
        array = np.asarray(values)
        if array.shape != shape or array.dtype.kind not in "fiu":
            got = array.shape if array.ndim else type(values).__name__
            raise InputError(Message("method.bad_shape", name=self.label, got=got, wanted=shape))
        return np.where(np.isfinite(array), array, np.nan).astype(float)


@dataclass(frozen=True)
class Registry(Generic[Sample, Case, Estimate]):
    """A job's methods. A built-in one is imported only when it is asked for."""

    job: Job
    paths: Mapping[str, str]  # By name: `module:Class`, within the job's package.
    adapter: type[Adapter[Sample, Case, Estimate]]

    def create(self, settings: Settings, choice: Any = None) -> Method[Sample, Case, Estimate]:
        """Unfitted, from a name or the caller's object; by default from the settings' choice."""
        choice = settings.method_for(self.job) if choice is None else choice
        name = method_name(choice)
        method: Method[Sample, Case, Estimate]
        if not isinstance(choice, str):
            if name in self.paths or not isinstance(name, str):
                raise InputError(Message("method.bad_name", name=name))
            method = self.adapter(settings, choice)
            if not method.is_usable:
                raise InputError(Message("method.no_predict", name=name, job=self.job))
        elif name in self.paths:
            module, _, member = self.paths[name].partition(":")
            method = getattr(import_needed(f"taiqu.jobs.{self.job}.{module}"), member)(settings)
        else:
            known = ", ".join(self.paths)
            raise InputError(Message("core.unknown_method", name=name, known=known))
        method.label = name
        return method

    def fit(self, sample: Sample, settings: Settings) -> Model:
        """The chosen method, fitted, as bytes for the workers. Pickles are never stored."""
        method = self.create(settings).fit(sample)
        return {PICKLED: cloudpickle.dumps(method)} if isinstance(method, Adapter) else method.model

    def load(self, model: Model, settings: Settings) -> Method[Sample, Case, Estimate]:
        """The method that `fit` gave this model for."""
        if not isinstance(settings.method_for(self.job), str):
            return cloudpickle.loads(model[PICKLED])
        method = self.create(settings)
        method.model = model
        return method
