from threading import Event

import pytest

from vosflow.utils.concurrency import map_ordered, prefetch_items


def assert_ordered_with_bounded_lead(results, produced):
    leads = {number: len(produced) - 1 - number for number in results}
    assert list(leads) == list(range(9))
    assert max(leads.values()) <= 2


def test_prefetching_starts_at_once_and_is_bounded():
    produced, started = [], Event()

    def generate_items():
        for number in range(9):
            produced.append(number)
            started.set()
            yield number

    with prefetch_items(generate_items(), 2) as items:
        assert started.wait(10)
        assert_ordered_with_bounded_lead(items, produced)


def test_producer_error_reaches_the_consumer():
    with (
        prefetch_items((1 / number for number in (1, 0)), 2) as items,
        pytest.raises(ZeroDivisionError),
    ):
        list(items)


def test_mapped_calls_overlap_in_order_with_bounded_lead():
    produced, second_done = [], Event()

    def wait_for_second(number):
        if number == 0:
            assert second_done.wait(10)
        second_done.set()
        return number

    items = (produced.append(number) or number for number in range(9))
    assert_ordered_with_bounded_lead(map_ordered(wait_for_second, items, 2), produced)
