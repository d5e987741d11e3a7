"""The back-test driver of every job: fit each method on what was known, apply it, and time it."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Generic, TypeVar

from taiqu.core.messages import Message
from taiqu.core.method import Registry
from taiqu.core.pace import paced
from taiqu.core.progress import track
from taiqu.core.settings import Settings, method_name

Test = TypeVar("Test")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Fold(Generic[Test]):
    """A sample to fit on, and that fit's tests by pattern. The sample holds no test's truth."""

    sample: Any
    tests: Mapping[str, Sequence[Test]]


@dataclass
class Trial(Generic[Result]):
    """One method's results on one pattern, over all folds. Times are processor time."""

    results: list[Result] = field(default_factory=list)
    fit_seconds: float = 0
    predict_seconds: float = 0


def run_backtest(
    registry: Registry[Any, Any, Any],
    choices: Iterable[Any],
    folds: Sequence[Fold[Test]],
    apply: Callable[[Any, Test], Result],
    settings: Settings,
) -> dict[tuple[str, str], Trial[Result]]:
    """By method and pattern, `apply(fitted method, test)` for every test.

    `choices` are names or the caller's objects. One that is listed twice is tried once.
    """
    named = {method_name(choice): choice for choice in choices}
    trials: dict[tuple[str, str], Trial[Result]] = defaultdict(Trial)
    fits = list(product(folds, named))
    testing = Message("method.testing")
    for fold, name in paced(track(fits, testing, len(fits)), testing, len(fits)):
        method = registry.create(settings, named[name])
        started = time.process_time()
        method.fit(fold.sample)
        fit_seconds = time.process_time() - started
        what, count = Message("pace.testing", name=name), len(fold.tests)
        for pattern, tests in paced(track(fold.tests.items(), what, count), what, count):
            trial, started = trials[name, pattern], time.process_time()
            trial.results += [apply(method, test) for test in tests]
            trial.predict_seconds += time.process_time() - started
            trial.fit_seconds += fit_seconds
    return {key: trial for key, trial in trials.items() if trial.results}
