"""An index out of range fails its own request, and names the step."""

import grpc
import numpy as np
import pytest
from spectrad.v1 import spectral_pb2 as pb

from support.batching import busy_work
from support.service import compute_request
from support.steps import fft, load, multiply, named, scatter, take

ROWS = np.ones([3, 4], "f4")


def refusal_of(service, request):
    with pytest.raises(grpc.RpcError) as raised:
        service.call(request)
    trailer = dict(raised.value.trailing_metadata())["grpc-status-details-bin"]
    details = pb.StatusDetails.FromString(trailer)
    assert details.details[0].value.reason == pb.Refusal.REASON_INVALID_REQUEST
    return details.details[0].value.step, details.message


@pytest.mark.parametrize("index", [4, -5, 2**32, 2**63 - 1, -(2**63)])
def test_the_refusal_has_the_step_and_the_range(service, index):
    indices = np.int64([0, 1, index, 2])
    for request, step, field in [
        (compute_request(ROWS, fft(), take(indices)), "steps[1]", ".take"),
        (
            compute_request(ROWS, branches=[[], [scatter(indices, 4)]]),
            "branches[1].steps[0]",
            ".scatter",
        ),
        (
            compute_request(ROWS, multiply(ROWS, take(indices))),
            "steps[0]",
            ".multiply.steps[0].take",
        ),
    ]:
        reason = ".indices has an index out of range; an axis of 4 takes -4 to 3"
        assert refusal_of(service, request) == (step, step + field + reason)


def test_a_refusal_before_any_work_has_the_step_too(service):
    request = compute_request(ROWS, fft(), branches=[[fft(), named(fft(), source="none")]])
    assert refusal_of(service, request)[0] == "branches[0].steps[1]"
    assert refusal_of(service, compute_request(None, fft()))[0] == ""


def test_one_bad_index_in_the_last_of_many_pieces_fails_the_request(service):
    indices = np.zeros([2000, 512], "i4")
    indices[-1, -1] = 4
    request = compute_request(indices, load(ROWS[0]), take("input"))
    assert refusal_of(service, request)[0] == "steps[1]"


def test_the_other_requests_of_its_batch_are_answered(service):
    requests = [compute_request(ROWS * i, take(np.int64([0, 3 + i % 2]))) for i in range(12)]
    for rows in 8, 32, 128, 512, 1024, 1024, 1024:
        busy = [service.start(busy_work(rows)) for _ in range(4)]
        calls = [service.start(request) for request in requests]
        assert [call.code().name for call in calls] == ["OK", "INVALID_ARGUMENT"] * 6
        for i, call in enumerate(calls[::2]):
            assert call.result().output.data == np.full([3, 2], 2 * i, "f4").tobytes()
        assert all(call.result() for call in busy)
        # A batch of more than the six good ones had a bad one too.
        if calls[-2].result().execution.batch_requests > 6:
            return
    pytest.fail("the requests never shared a batch")
