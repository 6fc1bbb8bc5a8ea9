# A Spring Boot service's file, with a few keys for Harken at the end.
server:
  port: ${PORT:8080}
kafka:
  user: billing
spring:
  application:
    name: billing
  datasource:
    password: ${DB_PASSWORD}
  kafka:
    bootstrap-servers:
      - one:9092
      - two:9092
    security:
      protocol: SASL_PLAINTEXT
    properties:
      sasl.mechanism: SCRAM-SHA-512
      "[sasl.jaas.config]": >-
        org.apache.kafka.common.security.scram.ScramLoginModule required
        username="${kafka.user}" password="${KAFKA_PASSWORD:grün}";
    consumer:
      group-id: ${spring.application.name}
      auto-offset-reset: latest
      enable-auto-commit: false
      isolation-level: read-committed
      fetch-min-size: 1KB
      max-poll-records: 50
      value-deserializer: org.springframework.kafka.support.serializer.JsonDeserializer
      properties:
        spring.json.trusted.packages: "*"
    producer:
      acks: 1
      compression-type: lz4
    listener:
      ack-mode: count_time
      ack-count: 10
      ack-time: 2s
      concurrency: 3
    retry:
      topic:
        enabled: true
        attempts: 4
        backoff:
          delay: 500
          multiplier: 2
harken:
  handler-timeout: PT30S
  listeners:
    orders:
      workers: 32
      ordering: by-key
---
spring:
  config:
    activate:
      on-profile: prod
  kafka:
    bootstrap-servers: prod:9092
