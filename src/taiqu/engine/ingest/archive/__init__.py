"""The archive: which meters and areas there are, and were."""

from taiqu.engine.ingest.archive.assembly import Archive, build_archive
from taiqu.engine.ingest.archive.dating import with_dated_changes

__all__ = ["Archive", "build_archive", "with_dated_changes"]
