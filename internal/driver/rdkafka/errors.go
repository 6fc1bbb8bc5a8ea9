package rdkafka

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/failure/topics"
)

var errClosed = &driver.Error{Class: driver.Fatal, Err: kafka.NewError(kafka.ErrDestroy, "the Kafka client is closed", false)}

// An explained error has a text of ours over the error that it wraps.
type explained struct {
	text string
	err  error
}

func (e *explained) Error() string { return e.text }
func (e *explained) Unwrap() error { return e.err }

// codeOf returns the code of the kafka.Error in err's chain, or ErrNoError.
func codeOf(err error) kafka.ErrorCode {
	e, _ := errors.AsType[kafka.Error](err)
	return e.Code()
}

// describe gives err its class and, where one is known, its cure. It says
// first what was being done, if anything.
func describe(doing string, err error) error {
	if err == nil {
		return nil
	}
	if _, done := errors.AsType[*driver.Error](err); done {
		return err
	}
	text := printable(err.Error())
	if doing != "" {
		text = doing + ": " + text
	}
	e, _ := errors.AsType[kafka.Error](err)
	if advice := cure(e); advice != "" {
		text += "; " + advice
	}
	return &driver.Error{Class: classOf(e), Err: &explained{text, err}}
}

// withClass returns err with another class.
func withClass(class driver.Class, err error) error {
	return &driver.Error{Class: class, Err: err}
}

func classOf(e kafka.Error) driver.Class {
	if e.IsFatal() {
		return driver.Fatal
	}
	switch e.Code() {
	case kafka.ErrFatal, kafka.ErrFenced, kafka.ErrProducerFenced, kafka.ErrFencedInstanceID, kafka.ErrUnreleasedInstanceID,
		kafka.ErrAutoOffsetReset, kafka.ErrLogTruncation, kafka.ErrDestroy, kafka.ErrTransactionalIDAuthorizationFailed:
		return driver.Fatal
	case kafka.ErrRebalanceInProgress, kafka.ErrIllegalGeneration, kafka.ErrStaleMemberEpoch:
		return driver.Rebalancing
	case kafka.ErrMsgSizeTooLarge, kafka.ErrRecordListTooLarge, kafka.ErrOffsetMetadataTooLarge, kafka.ErrInvalidCommitOffsetSize:
		return driver.TooLarge
	case kafka.ErrUnknownMemberID, kafka.ErrFencedMemberEpoch, kafka.ErrAssignmentLost, kafka.ErrGroupIDNotFound,
		kafka.ErrTopicAuthorizationFailed, kafka.ErrGroupAuthorizationFailed, kafka.ErrClusterAuthorizationFailed,
		kafka.ErrUnknownTopic, kafka.ErrUnknownPartition, kafka.ErrUnknownTopicOrPart, kafka.ErrUnknownTopicID, kafka.ErrTopicException,
		kafka.ErrInvalidRecord, kafka.ErrInvalidTimestamp, kafka.ErrInvalidArg, kafka.ErrPolicyViolation,
		kafka.ErrInvalidPartitions, kafka.ErrInvalidReplicationFactor, kafka.ErrInvalidConfig, kafka.ErrUnsupportedFeature:
		return driver.Rejected
	}
	if refusedLogin(e) {
		return driver.Rejected
	}
	return driver.Retriable
}

// librdkafka gives one code to failures of several kinds, so the functions
// below must also read its text.

func mentions(e kafka.Error, phrases ...string) bool {
	for _, phrase := range phrases {
		if strings.Contains(e.String(), phrase) {
			return true
		}
	}
	return false
}

// refusedLogin tells a broker's "no" from a connection lost during a login.
func refusedLogin(e kafka.Error) bool {
	return e.Code() == kafka.ErrAuthentication && !noToken(e) &&
		!mentions(e, "Local: Broker transport failure", "Local: Timed out", "Local: Broker handle destroyed", "Disconnected")
}

func noToken(e kafka.Error) bool { return mentions(e, "Failed to acquire SASL OAUTHBEARER token") }

func failedHandshake(e kafka.Error) bool {
	// A TLS alert, read as the length of a response, starts with these digits.
	return e.Code() == kafka.ErrSsl || mentions(e, "SSL handshake failed", "Invalid response size 3525") || refusedCertificate(e)
}

// refusedCertificate finds the alert that, with TLS 1.3, follows the handshake.
func refusedCertificate(e kafka.Error) bool {
	return mentions(e, "certificate required", "bad certificate", "unknown ca", "certificate unknown", "certificate expired", "certificate revoked")
}

// aboutOffsets reports whether a transaction failed over its offsets. The code
// may be one that a record gets too, but the topic meant is the one being read.
func aboutOffsets(err error) bool {
	e, _ := errors.AsType[kafka.Error](err)
	return mentions(e, "Failed to commit offsets to transaction", "Failed to add offsets to transaction")
}

// droppedLogin reports whether a broker hung up on being given credentials,
// which is how some refuse them.
func droppedLogin(e kafka.Error) bool {
	return mentions(e, "SaslAuthenticateRequest failed: Local: Broker transport failure")
}

// skipsRecords reports whether librdkafka goes on after records it cannot read.
func skipsRecords(e kafka.Error) bool {
	return e.Code() == kafka.ErrBadCompression || e.Code() == kafka.ErrNotImplemented ||
		mentions(e, "Decompression (codec", "failed CRC")
}

// endsMember reports whether an error that came from a poll leaves the member
// with nothing to wait for.
func endsMember(e kafka.Error) bool {
	switch e.Code() {
	case kafka.ErrTopicAuthorizationFailed, kafka.ErrGroupAuthorizationFailed, kafka.ErrInvalidGroupID,
		kafka.ErrInvalidSessionTimeout, kafka.ErrInconsistentGroupProtocol, kafka.ErrUnsupportedAssignor:
		return true
	}
	return classOf(e) == driver.Fatal || skipsRecords(e)
}

// droppedAtOnce matches how a broker treats a client that did not log in.
var droppedAtOnce = regexp.MustCompile(`Disconnected.*after \d{1,3}ms in state UP`)

func cure(e kafka.Error) string {
	switch {
	case noToken(e):
		return "check the source of OAuth tokens"
	case refusedLogin(e) && mentions(e, "mechanism handshake failed"):
		return "the broker refused the login's mechanism: set sasl.mechanism to one that it supports, and check security.protocol"
	case refusedLogin(e):
		return "the broker refused the login: check the user name and password (sasl.username, sasl.password) or the token, and sasl.mechanism"
	case droppedLogin(e):
		return "the broker hung up during the login: check the user name and password (sasl.username, sasl.password) or the token"
	case mentions(e, "certificate verify failed"):
		return "the broker's certificate is not trusted, or not for this host name: set ssl.ca.location to the CA that signed it, and connect by a name that it lists"
	case refusedCertificate(e):
		return "the broker did not accept this client's certificate: set ssl.certificate.location and ssl.key.location to one that it trusts"
	case mentions(e, "SSL handshake failed", "connecting to a PLAINTEXT"):
		return "the TLS handshake failed: if this port does not speak TLS, set security.protocol to plaintext or sasl_plaintext"
	case mentions(e, "Invalid response size"), mentions(e, "Disconnected") && mentions(e, "in state APIVERSION_QUERY"):
		return "if this port expects TLS, set security.protocol to ssl or sasl_ssl"
	case droppedAtOnce.MatchString(e.String()):
		return "if this port expects a login, set security.protocol to sasl_ssl or sasl_plaintext, with sasl.mechanism and credentials"
	case mentions(e, "Failed to resolve", "Connection refused", "Connection setup timed out", "No route to host", "is unreachable"):
		return "the broker is unreachable: check its address, that it is running, and its advertised.listeners"
	case skipsRecords(e):
		return "these records cannot be read, and going on would lose them: repair them, or move the group's offset past them"
	}
	switch e.Code() {
	case kafka.ErrTopicAuthorizationFailed:
		return "grant this principal Describe on the topic, with Read to consume it, Write to send to it or Create to create it"
	case kafka.ErrGroupAuthorizationFailed:
		return "grant this principal Read on the group"
	case kafka.ErrTransactionalIDAuthorizationFailed:
		return "grant this principal Write on the transactional id's prefix"
	case kafka.ErrClusterAuthorizationFailed:
		return "grant this principal Write on the topics that it sends to, or IdempotentWrite on the cluster"
	case kafka.ErrUnknownTopic, kafka.ErrUnknownTopicOrPart:
		return "the topic does not exist: create it, or check its name"
	case kafka.ErrUnknownPartition:
		return "the topic has no such partition, or has just been deleted: name one that exists"
	case kafka.ErrMsgSizeTooLarge, kafka.ErrRecordListTooLarge:
		return "the record is too large: raise the topic's max.message.bytes (and the properties message.max.bytes and buffer.memory, if set), or send less"
	case kafka.ErrOffsetMetadataTooLarge:
		return "keep commit metadata within the broker's offset.metadata.max.bytes"
	case kafka.ErrInvalidRecord:
		return "check the record against the topic's rules; a compacted topic needs a key"
	case kafka.ErrFencedInstanceID, kafka.ErrUnreleasedInstanceID:
		return "another member has the same group.instance.id: give each process its own. A session that timed out during a commit has the same effect, and a restart cures that"
	case kafka.ErrFenced, kafka.ErrProducerFenced:
		return "another producer took this transactional id, or a transaction outlived transaction.timeout.ms"
	case kafka.ErrAutoOffsetReset, kafka.ErrLogTruncation:
		return "auto.offset.reset=error forbids reading elsewhere: reset the group's offset, or remove the property"
	case kafka.ErrInvalidSessionTimeout:
		return "set session.timeout.ms between the broker's group.min.session.timeout.ms and group.max.session.timeout.ms"
	case kafka.ErrInconsistentGroupProtocol:
		return "set partition.assignment.strategy to one that the group's other members have"
	case kafka.ErrInvalidTransactionTimeout:
		return "keep transaction.timeout.ms within the broker's transaction.max.timeout.ms"
	}
	return ""
}

// printable keeps what a broker said from steering a terminal or forging a line.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, s)
}

// checkTopic refuses a name that Kafka would. The binding panics on some.
func checkTopic(name string) error {
	if topics.Legal(name) {
		return nil
	}
	return kafka.NewError(kafka.ErrTopicException,
		fmt.Sprintf("%.260q is not a topic name; use 1 to 249 letters, digits, dots, hyphens and underscores", name), false)
}
