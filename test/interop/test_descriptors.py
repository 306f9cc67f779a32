"""Compares every service, message and enum that Forebear declares with the SDK's compiled descriptors."""

import unittest
from pathlib import Path

from google.protobuf import descriptor_pb2
from sasy.proto import observability_pb2, policy_engine_pb2, reference_monitor_pb2

OURS = {file.name: file for file in descriptor_pb2.FileDescriptorSet.FromString(Path("descriptors.binpb").read_bytes()).file}
PAIRS = [
    (OURS[f"sasy/{module.DESCRIPTOR.name}"], descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb))
    for module in (observability_pb2, policy_engine_pb2, reference_monitor_pb2)
]

# Reports that a server may leave out and a client may skip.
OMITTED = {"ValidatePolicyResponse": {"analyses"}, "AuthorizationResponse": {"timing"}}


def by_name(items):
    return {item.name: item for item in items}


def fields(message):
    def oneof(field):
        return message.oneof_decl[field.oneof_index].name if field.HasField("oneof_index") else None

    return {
        field.name: (field.number, field.type, field.type_name, field.label, field.proto3_optional, oneof(field))
        for field in message.field
    }


class Descriptors(unittest.TestCase):
    def counterparts(self, kind):
        found = [(item, by_name(getattr(theirs, kind))[item.name]) for ours, theirs in PAIRS for item in getattr(ours, kind)]
        self.assertTrue(found)
        return found

    def test_packages(self):
        for ours, theirs in PAIRS:
            self.assertEqual((ours.package, ours.syntax), (theirs.package, theirs.syntax))

    def test_fields(self):
        for ours, theirs in self.counterparts("message_type"):
            with self.subTest(ours.name):
                omitted = OMITTED.get(ours.name, set())
                self.assertEqual(fields(ours), {name: field for name, field in fields(theirs).items() if name not in omitted})

    def test_enums(self):
        for ours, theirs in self.counterparts("enum_type"):
            self.assertEqual(*({value.name: value.number for value in enum.value} for enum in (ours, theirs)))

    def test_methods(self):
        def signature(method):
            return method.input_type, method.output_type, method.client_streaming, method.server_streaming

        for ours, theirs in self.counterparts("service"):
            for method in ours.method:
                self.assertEqual(signature(method), signature(by_name(theirs.method)[method.name]))
