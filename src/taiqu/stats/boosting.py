"""Boosted regression trees, through LightGBM's C API.

Its Python package imports scikit-learn, SciPy and pandas, which takes every process longer than a
small run's whole work. Models are LightGBM's text, and open in that package too.
"""

import ctypes
import runpy
import weakref
from collections.abc import Mapping
from ctypes import byref, c_int, c_int64, c_void_p
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.core.messages import InputError, Message

FLOAT32, ROW_MAJOR, FIRST_TREE, ALL_TREES, PLAIN = 0, 1, 0, -1, 0  # As in `c_api.h`.
REPEATABLE = {"num_threads": 1, "deterministic": True, "force_col_wise": True, "verbose": -1}


def fit_trees(
    rows: Floats,
    target: Floats,
    parameters: Mapping[str, object],
    rounds: int,
    weights: Floats | None = None,
) -> bytes:
    """A model of `target` [row] from `rows` [row, input], with LightGBM's `parameters`.

    >>> rows = np.arange(100.0)[:, None]
    >>> model = fit_trees(rows, rows[:, 0] >= 50, {"learning_rate": 1}, rounds=1)
    >>> predict_trees(model, np.array([[10.0], [90.0]])).round(6)
    array([0., 1.])
    """
    options = " ".join(f"{k}={v}" for k, v in {**REPEATABLE, **parameters}.items()).encode()
    dataset = _Handle("Dataset", "CreateFromMat", *_matrix(rows), options, None)
    for name, values in ((b"label", target), (b"weight", weights)):
        if values is not None:
            _call("DatasetSetField", dataset, name, _floats(values), len(values), FLOAT32)
    booster, finished = _Handle("Booster", "Create", dataset, options), c_int()
    for _ in range(rounds):
        _call("BoosterUpdateOneIter", booster, byref(finished))
    size, text = c_int64(), ctypes.create_string_buffer(2**20)
    while True:  # A buffer that is too small is left empty, and `size` says what is needed.
        room = (c_int64(len(text)), byref(size), text)
        _call("BoosterSaveModelToString", booster, FIRST_TREE, ALL_TREES, PLAIN, *room)
        if size.value <= len(text):
            return text.value
        text = ctypes.create_string_buffer(size.value)


def predict_trees(model: bytes, rows: Floats) -> Floats:
    """[row], from `rows` [row, input]."""
    values, which = np.empty(len(rows)), (PLAIN, FIRST_TREE, ALL_TREES, b"num_threads=1")
    output = (byref(c_int64()), values.ctypes.data_as(c_void_p))
    _call("BoosterPredictForMat", _booster(model), *_matrix(rows), *which, *output)
    return values


class _Handle:
    """A dataset or a booster of the library's, freed with this object."""

    def __init__(self, kind: str, create: str, *arguments: Any) -> None:
        self._as_parameter_ = c_void_p()
        _call(kind + create, *arguments, byref(self._as_parameter_))
        weakref.finalize(self, _call, f"{kind}Free", self._as_parameter_)


@lru_cache(maxsize=8)
def _booster(model: bytes) -> _Handle:
    return _Handle("Booster", "LoadModelFromString", model, byref(c_int()))


def _floats(values: Floats) -> c_void_p:
    """The pointer keeps its array alive."""
    return np.ascontiguousarray(values, np.float32).ctypes.data_as(c_void_p)


def _matrix(rows: Floats) -> tuple[Any, ...]:
    return _floats(rows), FLOAT32, *rows.shape, ROW_MAJOR


def _call(function: str, *arguments: Any) -> None:
    if getattr(_library(), f"LGBM_{function}")(*arguments):
        raise ValueError(f"LightGBM: {_library().LGBM_GetLastError().decode()}")


@cache
def _library() -> ctypes.CDLL:
    """Found and loaded by the package's own script, without importing the package."""
    package = find_spec("lightgbm")
    assert package and package.origin
    try:
        library = runpy.run_path(str(Path(package.origin).with_name("libpath.py")))["_LIB"]
    except OSError as error:  # LightGBM's wheels leave OpenMP to the system.
        raise InputError(Message("core.needs_library", cause=error)) from error
    library.LGBM_GetLastError.restype = ctypes.c_char_p
    return library
