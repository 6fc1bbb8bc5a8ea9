// Package container runs a handler on the records of Kafka topics. It owns the
// poll loop, deals with failures and commits offsets by an ack mode.
//
// Give [New] a [Config] and call [ListenerContainer.Run]. Delivery is at least
// once and in order: an offset is committed only when every earlier record of
// its partition has been handled or recovered. By default a record that fails
// ten times ends Run with an error and stays uncommitted; see
// [errorhandler.Policy] for dead letters and retry topics.
//
// Structs, here and in Harken's other packages, may gain fields: name the fields
// in literals.
//
// A program that is built with cgo runs on librdkafka, and one that is built
// without it on franz-go. Config.Driver chooses otherwise.
package container
