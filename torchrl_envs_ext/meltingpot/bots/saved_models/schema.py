"""The fields of TensorFlow's SavedModel format that are read here, for protobuf to parse."""

from __future__ import annotations

import functools
from typing import Any

# A field is "name number type". A "*" before its type repeats it, and a "%" maps text to it.
_MESSAGES = {
    "SavedModel": "meta_graphs 2 *MetaGraph",
    "MetaGraph": "graph_def 2 Graph, object_graph_def 7 ObjectGraph",
    "Graph": "library 2 Library",
    "Library": "function 1 *Function",
    "Function": "signature 1 Signature, node_def 3 *Node, ret 4 %string",
    "Signature": "name 1 string, input_arg 2 *Argument, output_arg 3 *Argument",
    "Argument": "name 1 string",
    "Node": "name 1 string, op 2 string, input 3 *string, attr 5 %Attribute",
    "Attribute": "list 1 Integers, s 2 bytes, i 3 int64, type 6 int32, tensor 8 Tensor, "
    "func 10 Argument",
    "Integers": "i 3 *int64",
    "Tensor": "dtype 1 int32, tensor_shape 2 Shape, tensor_content 4 bytes, float_val 5 *float, "
    "int_val 7 *int32, int64_val 10 *int64, bool_val 11 *bool, uint32_val 16 *uint32",
    "Shape": "dim 2 *Dimension",
    "Dimension": "size 1 int64",
    "ObjectGraph": "nodes 1 *Object, concrete_functions 2 %ConcreteFunction",
    "Object": "children 1 *Child, function 6 Traces",
    "Child": "node_id 1 int32, local_name 2 string",
    "Traces": "concrete_functions 1 *string",
    "ConcreteFunction": "canonicalized_input_signature 3 Structure, output_signature 4 Structure",
    "Structure": "tensor_spec_value 33 TensorSpec, list_value 51 Items, tuple_value 52 Items, "
    "dict_value 53 Dictionary, named_tuple_value 54 NamedTuple",
    "TensorSpec": "shape 2 Shape, dtype 3 int32",
    "Items": "values 1 *Structure",
    "Dictionary": "fields 1 %Structure",
    "NamedTuple": "values 2 *NamedItem",
    "NamedItem": "key 1 string, value 2 Structure",
}
DTYPES = {1: "f4", 2: "f8", 3: "i4", 4: "u1", 5: "i2", 6: "i1", 9: "i8", 10: "?", 22: "u4"}
"""NumPy's name for each of TensorFlow's numbers."""


@functools.cache
def saved_model_class() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds: Any = descriptor_pb2.FieldDescriptorProto

    def add_field(message: Any, name: str, number: int, kind: str) -> None:
        if kind.startswith("%"):
            entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
            entry.options.map_entry = True
            add_field(entry, "key", 1, "string")
            add_field(entry, "value", 2, kind[1:])
            kind = f"*{message.name}.{entry.name}"
        label = kinds.LABEL_REPEATED if kind.startswith("*") else kinds.LABEL_OPTIONAL
        field, kind = message.field.add(name=name, number=number, label=label), kind.lstrip("*")
        if kind.islower():
            field.type = getattr(kinds, f"TYPE_{kind.upper()}")
        else:
            field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"

    file = descriptor_pb2.FileDescriptorProto(name="saved_model.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, number, kind in map(str.split, fields.split(", ")):
            add_field(message, field_name, int(number), kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("SavedModel"))


def shape_of(shape: Any) -> tuple[int, ...]:
    return tuple(dimension.size for dimension in shape.dim)
