package driver

// A Code is an error code of Kafka's protocol. What follows from a code is the
// same on every driver, and is written down here.
type Code int16

// The codes that Harken tells apart, under the protocol's names.
const (
	OffsetOutOfRange                   Code = 1
	UnknownTopicOrPartition            Code = 3
	MessageTooLarge                    Code = 10
	OffsetMetadataTooLarge             Code = 12
	InvalidTopic                       Code = 17
	RecordListTooLarge                 Code = 18
	IllegalGeneration                  Code = 22
	InconsistentGroupProtocol          Code = 23
	InvalidGroupID                     Code = 24
	UnknownMemberID                    Code = 25
	InvalidSessionTimeout              Code = 26
	RebalanceInProgress                Code = 27
	InvalidCommitOffsetSize            Code = 28
	TopicAuthorizationFailed           Code = 29
	GroupAuthorizationFailed           Code = 30
	ClusterAuthorizationFailed         Code = 31
	InvalidTimestamp                   Code = 32
	InvalidPartitions                  Code = 37
	InvalidReplicationFactor           Code = 38
	InvalidConfig                      Code = 40
	PolicyViolation                    Code = 44
	OutOfOrderSequenceNumber           Code = 45
	InvalidProducerEpoch               Code = 47
	InvalidTxnState                    Code = 48
	InvalidProducerIDMapping           Code = 49
	InvalidTransactionTimeout          Code = 50
	TransactionalIDAuthorizationFailed Code = 53
	GroupIDNotFound                    Code = 69
	FencedInstanceID                   Code = 82
	InvalidRecord                      Code = 87
	ProducerFenced                     Code = 90
	UnknownTopicID                     Code = 100
	FencedMemberEpoch                  Code = 110
	UnreleasedInstanceID               Code = 111
	UnsupportedAssignor                Code = 112
	StaleMemberEpoch                   Code = 113
)

// Class returns the class of a request that failed with c.
func (c Code) Class() Class {
	switch c {
	case RebalanceInProgress, IllegalGeneration, StaleMemberEpoch:
		return Rebalancing
	case UnknownMemberID, FencedMemberEpoch, GroupIDNotFound,
		TopicAuthorizationFailed, GroupAuthorizationFailed, ClusterAuthorizationFailed,
		UnknownTopicOrPartition, UnknownTopicID, InvalidTopic, InvalidRecord, InvalidTimestamp,
		PolicyViolation, InvalidPartitions, InvalidReplicationFactor, InvalidConfig:
		return Rejected
	case MessageTooLarge, RecordListTooLarge, OffsetMetadataTooLarge, InvalidCommitOffsetSize:
		return TooLarge
	case ProducerFenced, FencedInstanceID, UnreleasedInstanceID:
		return Fenced
	case TransactionalIDAuthorizationFailed, InvalidTransactionTimeout,
		InvalidGroupID, InvalidSessionTimeout, InconsistentGroupProtocol, UnsupportedAssignor:
		return Misconfigured
	}
	return Retriable
}

// Cure returns advice for a person who meets c, or "".
func (c Code) Cure() string {
	switch c {
	case TopicAuthorizationFailed:
		return "grant this principal Describe on the topic, with Read to consume it, Write to send to it or Create to create it"
	case GroupAuthorizationFailed:
		return "grant this principal Read on the group"
	case TransactionalIDAuthorizationFailed:
		return "grant this principal Write on the transactional id's prefix"
	case ClusterAuthorizationFailed:
		return "grant this principal Write on the topics that it sends to, or IdempotentWrite on the cluster"
	case UnknownTopicOrPartition:
		return "the topic does not exist: create it, or check its name"
	case MessageTooLarge, RecordListTooLarge:
		return "the record is too large: raise the topic's max.message.bytes (and the properties message.max.bytes and buffer.memory, if set), or send less"
	case OffsetMetadataTooLarge:
		return "keep commit metadata within the broker's offset.metadata.max.bytes"
	case InvalidRecord:
		return "check the record against the topic's rules; a compacted topic needs a key"
	case FencedInstanceID, UnreleasedInstanceID:
		return "another member has the same group.instance.id: give each process its own"
	case ProducerFenced:
		return "another producer took this transactional id, or a transaction outlived transaction.timeout.ms"
	case OffsetOutOfRange:
		return "auto.offset.reset=error forbids reading elsewhere: reset the group's offset, or remove the property"
	case InvalidSessionTimeout:
		return "set session.timeout.ms between the broker's group.min.session.timeout.ms and group.max.session.timeout.ms"
	case InconsistentGroupProtocol:
		return "set partition.assignment.strategy to one that the group's other members have"
	case InvalidTransactionTimeout:
		return "keep transaction.timeout.ms within the broker's transaction.max.timeout.ms"
	}
	return ""
}
