import numpy as np

from stackcade.utils.buffer_pool import allocate_pooled_array, use_buffer_pool

SHAPE = 300, 300


def test_buffer_is_reused_only_after_its_last_view_is_released():
    with use_buffer_pool():
        first = allocate_pooled_array(SHAPE, np.float32)
        address, view = first.ctypes.data, first[5:].T
        del first
        second = allocate_pooled_array(SHAPE, np.float32)
        assert not np.shares_memory(second, view)
        del view
        unpooled = np.empty(SHAPE, np.float32)  # This would reuse the buffer if it were freed.
        assert (
            allocate_pooled_array(SHAPE, np.float32).ctypes.data == address != unpooled.ctypes.data
        )
