"""Writes and reads records with Confluent's serializers. scripts/schema-records runs it.

`confluent.py write URL` prints a record for each case, with the id in front and in a header.
`confluent.py read URL` takes such records on its input, and fails unless each holds its case.
"""

import base64
import datetime
import decimal
import json
import sys
import uuid

from confluent_kafka import schema_registry as sr
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

import money_pb2
import order_pb2

command, url = sys.argv[1:]
client = sr.SchemaRegistryClient({"url": url})
PLACED = datetime.datetime(2024, 2, 29, 12, 30, 45, 123000, datetime.timezone.utc)
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


def reference(kind, name, schema):
    client.register_schema(name, sr.Schema(json.dumps(schema), kind))
    return sr.SchemaReference(name, name, 1)


def record(name, **types):
    fields = [{"name": n, **(t if isinstance(t, dict) and "default" in t else {"type": t})} for n, t in types.items()]
    return {"type": "record", "name": name, "namespace": "shop", "fields": fields}


def logical(base, name, **more):
    return {"type": base, "logicalType": name, **more}


# A case is a maker of serializers, a deserializer, what is written and what must be read.
def avro(schema, value, references=(), defaults=None):
    schema = sr.Schema(json.dumps(schema), "AVRO", list(references))
    want = {**value, **defaults} if defaults else value
    return lambda conf: AvroSerializer(client, schema, conf=conf), AvroDeserializer(client, conf=BY_TOPIC), value, want


def protobuf(value):
    kind = type(value)
    return lambda conf: ProtobufSerializer(kind, client, conf), ProtobufDeserializer(kind, BY_TOPIC, client), value, value


def json_schema(schema, value, references=()):
    schema = sr.Schema(json.dumps(schema), "JSON", list(references))
    reader = JSONDeserializer(None, schema_registry_client=client, conf=BY_TOPIC)
    return lambda conf: JSONSerializer(schema, client, conf=conf), reader, value, value


money = reference("AVRO", "shop.Money", record("Money", cents="long", currency="string"))
refund = reference("AVRO", "shop.Refund", record("Refund", id="string"))
json_money = reference("JSON", "money.json", {"type": "object", "properties": {"cents": {"type": "integer"}}})
line = order_pb2.Order.Line(sku="green tea")
# The Avro deserializer refuses a payload of under 6 bytes, even if its id is in a header.
cases = {
    "avro-order": avro(
        record(
            "Order",
            id=logical("string", "uuid"),
            total="shop.Money",
            tip=["null", "shop.Money"],
            note=["null", "string"],
            code=["null", "long", "string"],
            state={"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
            channel={"type": "string", "default": "web"},
            placed_at=logical("long", "timestamp-millis"),
            paid_at=logical("long", "timestamp-micros"),
            due=logical("int", "date"),
            opens=logical("int", "time-millis"),
            rate=logical("bytes", "decimal", precision=9, scale=2),
            skus={"type": "array", "items": "string"},
            labels={"type": "map", "values": "int"},
        ),
        {
            "id": uuid.UUID(int=7),
            "total": {"cents": 1250, "currency": "EUR"},
            "tip": {"cents": -1, "currency": "€"},
            "note": None,
            "code": "x",
            "state": "PAID",
            "placed_at": PLACED,
            "paid_at": PLACED.replace(microsecond=123456),
            "due": PLACED.date(),
            "opens": datetime.time(9, 30),
            "rate": decimal.Decimal("-12.34"),
            "skus": ["tea", "cup"],
            "labels": {"gift": 1},
        },
        [money],
        defaults={"channel": "web"},
    ),
    "avro-union": avro(["shop.Money", "shop.Refund"], {"id": "refund-1"}, [money, refund]),
    "avro-string": avro({"type": "string"}, "key-001"),
    "avro-long": avro({"type": "long"}, -3 << 40),
    "avro-bytes": avro({"type": "bytes"}, b"\x00\x01\xffbytes"),
    "protobuf-first": protobuf(
        order_pb2.Order(id="o1", total=money_pb2.Money(cents=1250), placed=PLACED, labels={"gift": "yes"}, lines=[line])
    ),
    "protobuf-second": protobuf(order_pb2.Refund(id="refund-1")),
    "protobuf-nested": protobuf(line),
    "protobuf-empty": protobuf(order_pb2.Refund()),
    "json-order": json_schema(
        {"title": "Order", "type": "object", "required": ["id"], "properties": {"total": {"$ref": "money.json"}}},
        {"id": "o1", "total": {"cents": 1250, "currency": "€"}},
        [json_money],
    ),
}
PARTS = {"Key": MessageField.KEY, "Value": MessageField.VALUE}


def text(data):
    return base64.b64encode(data).decode()


def write():
    for topic, (serializer, _, value, _) in cases.items():
        for place in sr.prefix_schema_id_serializer, sr.header_schema_id_serializer:
            out, headers = {"Topic": topic}, []
            for part, field in PARTS.items():
                # The fake registry tells a schema's GUID only in answer to a lookup.
                register = place is sr.prefix_schema_id_serializer
                serialize = serializer({**BY_TOPIC, "schema.id.serializer": place, "auto.register.schemas": register})
                out[part] = text(serialize(value, SerializationContext(topic, field, headers)))
            yield {**out, "Headers": [{"Key": k, "Value": text(v)} for k, v in headers]}


def read(records):
    for r in records:
        _, deserialize, _, want = cases[r["Topic"]]
        headers = [(h["Key"], base64.b64decode(h["Value"])) for h in r["Headers"] or []]
        for part, field in PARTS.items():
            got = deserialize(base64.b64decode(r[part]), SerializationContext(r["Topic"], field, headers))
            if got != want:
                sys.exit(f"{part} of {r}: read {got!r}, want {want!r}")
    print(f"Python has read the keys and values of {len(records)} records", file=sys.stderr)


if command == "write":
    json.dump(list(write()), sys.stdout)
else:
    read(json.load(sys.stdin))
