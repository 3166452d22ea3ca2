"""map_in_threads preserves order and reads a bounded number of items ahead."""

import os
import threading
import time

import pytest

from costbound.core.errors import InputError
from costbound.core.threads import get_thread_count, map_in_threads

THREAD_COUNT = 3
MAX_PENDING_COUNT = THREAD_COUNT + 2


@pytest.fixture(autouse=True)
def set_thread_count(monkeypatch):
    monkeypatch.setenv("COSTBOUND_THREADS", str(THREAD_COUNT))


def test_map_in_threads_yields_in_input_order():
    def square_after_delay(item):
        time.sleep(0.002 * (-item % THREAD_COUNT))
        return item**2

    assert list(map_in_threads(square_after_delay, range(20))) == [item**2 for item in range(20)]


def test_map_in_threads_runs_single_item_on_calling_thread():
    assert list(map_in_threads(lambda _: threading.get_ident(), [0])) == [threading.get_ident()]
    assert list(map_in_threads(str, [])) == []


def test_map_in_threads_bounds_read_ahead():
    read_items = []
    recorded_items = (read_items.append(item) or item for item in range(50))
    for index, _ in enumerate(map_in_threads(str, recorded_items)):
        assert len(read_items) - index <= MAX_PENDING_COUNT


def test_map_in_threads_stops_reading_and_joins_threads_on_close():
    initial_threads = set(threading.enumerate())
    items, processed_items = iter(range(1000)), []
    results = map_in_threads(processed_items.append, items)
    next(results)
    results.close()
    assert len(processed_items) <= MAX_PENDING_COUNT
    assert next(items) <= MAX_PENDING_COUNT
    assert set(threading.enumerate()) <= initial_threads


def test_map_in_threads_raises_after_earlier_results():
    results = map_in_threads(lambda item: 1 / item, [1, 2, 0, 4])
    assert [next(results), next(results)] == [1, 0.5]
    with pytest.raises(ZeroDivisionError):
        next(results)


@pytest.mark.parametrize(("cpu_count", "expected"), [(None, 1), (4, 4), (64, 8)])
def test_get_thread_count_defaults_to_capped_cpu_count(cpu_count, expected, monkeypatch):
    monkeypatch.delenv("COSTBOUND_THREADS")
    monkeypatch.setattr(os, "process_cpu_count", lambda: cpu_count)
    assert get_thread_count() == expected


@pytest.mark.parametrize("setting", ["0", "-1", "two"])
def test_get_thread_count_rejects_invalid_setting(setting, monkeypatch):
    monkeypatch.setenv("COSTBOUND_THREADS", setting)
    with pytest.raises(InputError, match="COSTBOUND_THREADS"):
        get_thread_count()
