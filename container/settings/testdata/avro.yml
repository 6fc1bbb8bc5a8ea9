spring:
  kafka:
    bootstrap-servers: one:9092
    properties:
      schema.registry.url: https://registry.example.com
      basic.auth.credentials.source: USER_INFO
      basic.auth.user.info: key:secret
    consumer:
      group-id: billing
      value-deserializer: io.confluent.kafka.serializers.KafkaAvroDeserializer
      properties:
        specific.avro.reader: true
app:
  orders-topic: shop.orders
harken:
  listeners:
    orders:
      topics: ${app.orders-topic}
