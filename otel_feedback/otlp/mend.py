"""Keeping a message whose text holds half a character. Protobuf's parser refuses all of it."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_feedback.model.parsing import mend_utf8

_Field = descriptor_pb2.FieldDescriptorProto


def _text_as_bytes() -> descriptor_pool.DescriptorPool:
    pool = descriptor_pool.DescriptorPool()
    for module in common_pb2, resource_pb2, trace_pb2, logs_pb2:
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        messages = list(file.message_type)
        for message in messages:
            messages += message.nested_type
            for field in message.field:
                if field.type == _Field.TYPE_STRING:
                    field.type = _Field.TYPE_BYTES
        pool.Add(file)
    return pool


_LENIENT = _text_as_bytes()


def mend(message_type: Any, serialized: bytes) -> bytes:
    """An OTLP message with U+FFFD for each half character in its text. With none to mend, it is returned as it is."""
    lenient = message_factory.GetMessageClass(_LENIENT.FindMessageTypeByName(message_type.DESCRIPTOR.full_name))
    try:
        message = lenient.FromString(serialized)
    except DecodeError:
        return serialized
    return message.SerializeToString() if _mend_fields(message, message_type.DESCRIPTOR) else serialized


def _mend_fields(message: Any, strict: Descriptor) -> bool:
    changed = False
    for field, value in message.ListFields():
        declared = strict.fields_by_number[field.number]
        if declared.message_type:
            for child in value if declared.is_repeated else [value]:
                changed |= _mend_fields(child, declared.message_type)
        elif declared.type == declared.TYPE_STRING and not declared.is_repeated and (text := mend_utf8(value)) != value:
            setattr(message, field.name, text)
            changed = True
    return changed
