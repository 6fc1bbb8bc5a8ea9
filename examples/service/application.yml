spring:
  kafka:
    bootstrap-servers: ${KAFKA_BROKERS:localhost:9092}

harken:
  handler-timeout: 30s
  listeners:
    orders:
      workers: 16
      ordering: by-key
      create-topics: true # the retry topics, orders-dlt and billing-control

---
# SPRING_PROFILES_ACTIVE=prod
spring:
  config:
    activate:
      on-profile: prod
  kafka:
    security:
      protocol: SASL_SSL
    properties:
      sasl.mechanism: SCRAM-SHA-512
      sasl.username: billing
      sasl.password: ${KAFKA_PASSWORD}

harken:
  listeners:
    orders:
      create-topics: false
      retry-topics:
        delays: [10s, 5m]
