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
// This package needs cgo. The packages that a handler is written against,
// listener, errorhandler and ackmode, do not.
package container
