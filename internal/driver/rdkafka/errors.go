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

var errClosed = &driver.Error{Class: driver.ClientFailed, Err: kafka.NewError(kafka.ErrDestroy, "the Kafka client is closed", false)}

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
	return &driver.Error{Class: classOf(e), Code: protocolCode(e), Err: &explained{text, err}}
}

// protocolCode returns the broker's code in e, or the one that a code of
// librdkafka's own stands for.
func protocolCode(e kafka.Error) driver.Code {
	switch code := e.Code(); code {
	case kafka.ErrUnknownTopic, kafka.ErrUnknownPartition:
		return driver.UnknownTopicOrPartition
	case kafka.ErrFenced:
		return driver.ProducerFenced
	case kafka.ErrAutoOffsetReset, kafka.ErrLogTruncation:
		return driver.OffsetOutOfRange
	default:
		return driver.Code(max(code, 0))
	}
}

func classOf(e kafka.Error) driver.Class {
	if class := protocolCode(e).Class(); class.EndsClient() {
		return class
	}
	if e.IsFatal() {
		return driver.ClientFailed
	}
	switch e.Code() {
	case kafka.ErrFatal, kafka.ErrDestroy:
		return driver.ClientFailed
	case kafka.ErrAutoOffsetReset, kafka.ErrLogTruncation:
		return driver.Misconfigured
	case kafka.ErrAssignmentLost, kafka.ErrUnknownPartition, kafka.ErrInvalidArg, kafka.ErrUnsupportedFeature:
		return driver.Rejected
	}
	if refusedLogin(e) {
		return driver.Rejected
	}
	return protocolCode(e).Class()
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

// classInPoll returns the class of an error that came from a poll.
func classInPoll(e kafka.Error) driver.Class {
	switch {
	case skipsRecords(e):
		return driver.Unreadable
	case e.Code() == kafka.ErrTopicAuthorizationFailed, e.Code() == kafka.ErrGroupAuthorizationFailed:
		return driver.Misconfigured
	}
	return classOf(e)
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
	case e.Code() == kafka.ErrUnknownPartition:
		return "the topic has no such partition, or has just been deleted: name one that exists"
	}
	return protocolCode(e).Cure()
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
