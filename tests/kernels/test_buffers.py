import numpy as np

from daskseed.kernels import buffers


def address(array):
    return array.__array_interface__["data"][0]


def test_memory_is_lent_again_only_when_its_last_view_is_gone():
    buffers.release()
    first = buffers.empty((1000, 100))
    place = address(first)
    view = first.T[3:].view(np.int64)
    del first
    second = buffers.empty((1000, 100))
    assert not np.shares_memory(second, view)
    del view
    assert address(buffers.empty(99_000)) == place
