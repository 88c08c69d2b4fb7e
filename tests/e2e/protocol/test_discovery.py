"""Health, reflection and Describe.

The standard services' messages are encoded by hand, so that no package beyond grpcio is needed.
"""

import subprocess

import grpc
import pytest
from google.protobuf import descriptor_pb2, empty_pb2, unknown_fields
from spectrad.v1 import spectral_pb2 as pb

from support.server_process import PATIENCE_SECONDS
from support.service import SERVICE_NAME
from support.wire import field

HEALTH = "grpc.health.v1.Health"
SERVING = field(1, 1)


def values_of(message, *numbers):
    """The values at a path of field numbers in serialized bytes."""
    values = [message]
    for number in numbers:
        values = [
            entry.data
            for value in values
            for entry in unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(value))
            if entry.field_number == number
        ]
    return values


@pytest.fixture(params=["v1", "v1alpha"])
def reflect(request, service):
    path = f"/grpc.reflection.{request.param}.ServerReflection/ServerReflectionInfo"

    def ask(question):
        (answer,) = service.channel.stream_stream(path)(iter([question]), timeout=PATIENCE_SECONDS)
        return answer

    return ask


@pytest.mark.parametrize("name", ["", SERVICE_NAME])
def test_health_is_serving(service, name):
    assert service.call_with_bytes("Check", field(1, name.encode()), HEALTH) == SERVING


def test_health_does_not_know_other_services(service):
    with pytest.raises(grpc.RpcError) as error:
        service.call_with_bytes("Check", field(1, b"no.such.Service"), HEALTH)
    assert error.value.code() == grpc.StatusCode.NOT_FOUND


def test_reflection_lists_the_service(reflect):
    # list_services -> list_services_response.service.name
    assert SERVICE_NAME.encode() in values_of(reflect(field(7, b"")), 6, 1, 1)


def test_reflection_gives_the_published_contract(reflect):
    # file_containing_symbol -> file_descriptor_response.file_descriptor_proto
    (serialized,) = values_of(reflect(field(4, SERVICE_NAME.encode())), 4, 1)
    served = descriptor_pb2.FileDescriptorProto.FromString(serialized)
    published = descriptor_pb2.FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb)
    assert served.service == published.service
    assert [m.name for m in served.message_type] == [m.name for m in published.message_type]


def test_an_unknown_method_is_unimplemented(service):
    with pytest.raises(grpc.RpcError) as error:
        service.call_with_bytes("NoSuchMethod", b"")
    assert error.value.code() == grpc.StatusCode.UNIMPLEMENTED


def test_describe_gives_the_version_that_the_program_prints(service, build_dir):
    printed = subprocess.check_output([build_dir / "bin/spectrad", "--version"], text=True)
    assert printed == f"spectrad {service.describe().version}\n"


def test_describe_gives_the_devices_and_the_message_limit(service, server):
    description = service.describe()
    assert [device.id for device in description.devices] == [server.device]
    assert description.devices[0].model
    assert description.devices[0].memory_bytes > 0
    assert 0 < description.max_message_bytes <= 2**30
