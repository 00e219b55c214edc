"""proto/ against the official schema."""

import subprocess

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool
from google.rpc import error_details_pb2, status_pb2
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

from support.paths import CHECKOUT


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    output = tmp_path_factory.mktemp("schema") / "descriptors"
    sources = sorted(path.relative_to(CHECKOUT) for path in CHECKOUT.glob("proto/*.proto"))
    subprocess.run(
        ["protoc-c", f"--descriptor_set_out={output}", *sources], cwd=CHECKOUT, check=True
    )
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(output.read_bytes()).file:
        pool.Add(file)
    return {source.stem: pool.FindFileByName(str(source)) for source in sources}


def shape(field):
    return (
        field.name,
        field.number,
        field.type,
        field.is_repeated,
        field.is_packed,
        field.has_presence,
    )


def compare(ours, official):
    """Returns the names of the messages that it compared."""
    assert ours.name == official.name
    compared = {ours.name}
    for field in ours.fields:
        twin = official.fields_by_name[field.name]
        assert shape(field) == shape(twin), field.full_name
        for value in field.enum_type.values if field.enum_type else ():
            assert value.number == twin.enum_type.values_by_name[value.name].number
        if field.message_type:
            compared |= compare(field.message_type, twin.message_type)
    return compared


def test_every_otlp_field_matches(files):
    ours = {
        name: message
        for file in files.values()
        if file.package == "otlp"
        for name, message in file.message_types_by_name.items()
    }
    compared = set()
    for service in (trace_service_pb2, metrics_service_pb2):
        for name, official in service.DESCRIPTOR.message_types_by_name.items():
            compared |= compare(ours[name], official)
    assert compared >= ours.keys()


def test_every_rpc_field_matches(files):
    ours = files["rpc"].message_types_by_name
    compared = set()
    for official in (status_pb2.Status.DESCRIPTOR, error_details_pb2.RetryInfo.DESCRIPTOR):
        compared |= compare(ours[official.name], official)
    assert compared == set(ours) == {"Status", "RetryInfo", "Any", "Duration"}
