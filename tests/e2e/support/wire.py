"""Protobuf's wire format by hand, for bytes that no generated class would write."""

import struct

VARINT, FIXED64, DELIMITED, START_GROUP, END_GROUP, FIXED32 = range(6)


def varint(value):
    value %= 2**64
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def tag(number, wire_type):
    return varint(number << 3 | wire_type)


def field(number, value):
    """Encodes an int as a varint, a float as a double, and bytes or a message with a length."""
    if isinstance(value, int):
        return tag(number, VARINT) + varint(value)
    if isinstance(value, float):
        return tag(number, FIXED64) + struct.pack("<d", value)
    payload = value if isinstance(value, bytes) else value.SerializeToString()
    return tag(number, DELIMITED) + varint(len(payload)) + payload
