// Package schema tests listener/schema against the records of Confluent's own serializers,
// and in containers on a broker.
package schema
