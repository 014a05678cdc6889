"""Shallow readings of OTLP messages.

A view declares a few of a message's field numbers, often as plain bytes. Parsing with it skips the rest,
lets one bad record be refused alone, and leaves the children ready to store without serializing them again.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

_Field = descriptor_pb2.FieldDescriptorProto
_POOL = descriptor_pool.DescriptorPool()
for _module in common_pb2, resource_pb2, trace_pb2:
    _POOL.AddSerializedFile(_module.DESCRIPTOR.serialized_pb)


def view(name: str, /, **fields: tuple[int, str]) -> Any:
    """A message class from `field=(number, type)`.

    A type is a scalar, an earlier view or an OTLP message. `[]` repeats it, and `{}` makes it the value of a
    map by text: repeated KeyValues are a map on the wire, and read as one they are looked up natively.
    """
    file = descriptor_pb2.FileDescriptorProto(name=name, syntax="proto3")
    message = file.message_type.add(name=name)
    for field_name, (number, declared) in fields.items():
        kind = declared.rstrip("[]{}")
        label = _Field.LABEL_OPTIONAL if kind == declared else _Field.LABEL_REPEATED
        field = message.field.add(name=field_name, number=number, label=label)
        if declared.endswith("{}"):
            entry = message.nested_type.add(name=f"{field_name.title()}Entry", options={"map_entry": True})
            field.type, field.type_name = _Field.TYPE_MESSAGE, f".{name}.{entry.name}"
            entry.field.add(name="key", number=1, label=_Field.LABEL_OPTIONAL, type=_Field.TYPE_STRING)
            field = entry.field.add(name="value", number=2, label=_Field.LABEL_OPTIONAL)
        if kind.islower():
            field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
        else:
            field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
            if (home := _POOL.FindMessageTypeByName(kind).file.name) not in file.dependency:
                file.dependency.append(home)
    _POOL.Add(file)
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(name))


# Logs and traces share this outline, field numbers included; the items are log records or spans.
ScopeItems = view("ScopeItems", scope=(1, "bytes"), items=(2, "bytes[]"), schema_url=(3, "bytes"))
ResourceItems = view("ResourceItems", resource=(1, "bytes"), scopes=(2, "ScopeItems[]"), schema_url=(3, "bytes"))
ExportRequest = view("ExportRequest", resources=(1, "ResourceItems[]"))

StoredChunk = view("StoredChunk", resources=(1, "ResourceItems[]"), content=(1000, "ResourceItems[]"))
"""A trace as it is stored: an ExportTraceServiceRequest, with the ResourceLogs of its GenAI content records."""
