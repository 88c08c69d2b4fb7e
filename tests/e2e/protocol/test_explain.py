"""Explain, as a client without our libraries uses it."""

import numpy as np
from spectrad.v1 import spectral_pb2 as pb

from support.service import compute_request
from support.steps import fft, top_k

LIMIT = 2**16


def without_payload(shape, *steps):
    header = pb.Tensor(dtype="DTYPE_COMPLEX64", shape=shape)
    return pb.ExplainRequest(request=compute_request(header, *steps))


def explain(service, request):
    answer = service.call_with_bytes("Explain", request.SerializeToString())
    return pb.ExplainResponse.FromString(answer)


def test_it_gives_the_results_and_the_axes_that_no_step_works_along(service):
    explained = explain(service, without_payload([3, 5, 64], fft(), top_k(4)))
    (result,) = explained.results
    assert explained.fits
    assert (result.output.dtype, result.output.shape) == (pb.DTYPE_COMPLEX64, [3, 5, 4])
    assert (result.indices.dtype, result.indices.shape) == (pb.DTYPE_INT64, [3, 5, 4])
    places = [[(place.path, place.axis) for place in axis.places] for axis in explained.row_axes]
    assert places == [[("input", 0)], [("input", 1)]]


def test_the_rows_that_fit_are_the_most_that_compute_takes(start_service):
    narrow = start_service(f"--max_message_bytes={LIMIT}")
    explained = explain(narrow, without_payload([1000, 100], fft()))
    rows = explained.row_axes[0].rows_that_fit
    assert (explained.fits, rows) == (False, LIMIT // 800)
    x = np.ones((rows + 1, 100), np.complex64)
    assert narrow.compute(x[:rows], fft()).output.shape == (rows, 100)
    narrow.assert_refuses(compute_request(x, fft()), "RESOURCE_EXHAUSTED", "--max_message_bytes")


def test_it_refuses_what_compute_would_and_no_cut_could_help(start_service):
    narrow = start_service(f"--max_message_bytes={LIMIT}")
    narrow.assert_refuses(without_payload([4], top_k(9)), "INVALID_ARGUMENT", "steps[0].top_k")
    narrow.assert_refuses(without_payload([LIMIT], fft()), "RESOURCE_EXHAUSTED", "--max_message")
