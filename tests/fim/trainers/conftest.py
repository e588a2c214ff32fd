import sys

import pytest
import torch


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """The models are tiny, and on a busy machine threads would spend most of the time waiting for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def no_trainer_is_left_behind():
    """accelerate's state belongs to the process, and tells PackedDataset that it runs under a Trainer."""
    yield
    state = sys.modules.get("accelerate.state")
    if state:
        state.AcceleratorState._reset_state(reset_partial_state=True)
