from unittest import mock

import pytest
import torch

from gpudm.backend import Placement, to_host
from gpudm.backend import replay as replaying


@pytest.mark.stand_ins
@pytest.mark.parametrize("count", [0, 1, 50])
def test_the_step_takes_effect_as_often_as_asked(engine, count):
    total = engine.put([0.0])

    def step():
        total[...] = 2 * total + 1

    replaying.replay(step, count, engine.place)
    assert to_host(total)[0] == 2**count - 1


def test_on_a_card_python_runs_the_step_twice_and_graphs_share_their_memory():
    graph, step = mock.create_autospec(torch.cuda.CUDAGraph), mock.Mock()
    streams = {name: mock.MagicMock() for name in ("Stream", "current_stream", "stream")}
    with (
        mock.patch.multiple(torch.cuda, CUDAGraph=graph, **streams),
        mock.patch.dict(replaying._last.by_device, clear=True),
    ):
        for _ in range(2):
            replaying.replay(step, 50, Placement("torch", "cuda:0"))
    assert (step.call_count, graph().replay.call_count) == (2 * 2, 2 * 49)
    assert [call.kwargs["pool"] for call in graph().capture_begin.call_args_list] == [None, graph().pool()]
