// Package spring compares Harken with Spring for Apache Kafka; docs/spring.md
// says how. It holds only tests.
package spring
