import itertools

import pytest

from taiqu.core.settings import validated
from taiqu.engine.execution.loading import load_batch
from taiqu.engine.execution.workers import Workers
from taiqu.engine.ingest.fleet import ingest
from taiqu.engine.ingest.sources import find_sources


@pytest.fixture
def ingested(tmp_path):
    """ingested(*frames, **settings) is the `Fleet`, before any job has run."""
    folders = (tmp_path / f"work{number}" for number in itertools.count())

    def run(*inputs, balanced=True, **options):
        settings, work = validated({"workers": 1} | options), next(folders)
        work.mkdir()
        with Workers(settings) as workers:
            return ingest(find_sources(inputs, work), settings, work, workers, balanced=balanced)

    return run


@pytest.fixture
def areas_of():
    """areas_of(fleet) are its cleaned areas by id."""

    def build(fleet):
        span = fleet.context.load_span
        batch, failures = load_batch(fleet.store, fleet.context, span)
        assert not failures, failures
        return {area.id: area for area in batch.areas}

    return build
