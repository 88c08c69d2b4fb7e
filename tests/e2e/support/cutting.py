"""Cuts a request as Explain says, without our clients."""

import numpy as np
from spectrad.v1 import spectral_pb2 as pb

from support import tensors


def explain(service, request):
    asked = pb.ExplainRequest(request=request).SerializeToString()
    return pb.ExplainResponse.FromString(service.call_with_bytes("Explain", asked))


def _message_at(request, path):
    for part in path.split("."):
        name, _, index = part.rstrip("]").partition("[")
        request = getattr(request, name)[int(index)] if index else getattr(request, name)
    return request


def piece_of(request, row_axis, rows):
    """The request for some rows of one of Explain's `row_axes`."""
    piece = pb.ComputeRequest.FromString(request.SerializeToString())
    for place in row_axis.places:
        message = _message_at(piece, place.path)
        if isinstance(message, pb.Tensor):
            part = tensors.decode(message).take(rows, place.axis)
            message.CopyFrom(tensors.encode(part, column_major=message.column_major))
        else:
            message.shape[place.axis] = len(rows)
    return piece


def joined_outputs(service, request, row_axis):
    """Each branch's output, from one piece with the first row and one with the others."""
    runs = np.split(np.arange(row_axis.length), [1])
    results = [service.call(piece_of(request, row_axis, rows)) for rows in runs]
    by_branch = zip(*(result.branches or [result] for result in results), strict=True)
    return [
        np.concatenate([piece.output for piece in pieces], axis)
        for pieces, axis in zip(by_branch, row_axis.result_axes, strict=True)
    ]
