//go:build cgo

package rdkafka

import (
	"errors"
	"regexp"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
)

var errClosed error = shared.ErrClosed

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
	e, _ := errors.AsType[kafka.Error](err)
	return &driver.Error{Class: classOf(e), Code: protocolCode(e), Err: shared.Explain(doing, err, advice(e))}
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

// failureOf returns how a connection failed, or 0 if e is about something else.
func failureOf(e kafka.Error) shared.Failure {
	switch code := e.Code(); {
	case noToken(e):
		return shared.NoToken
	case refusedLogin(e) && mentions(e, "mechanism handshake failed"):
		return shared.MechanismRefused
	case refusedLogin(e):
		return shared.LoginRefused
	case mentions(e, "SaslAuthenticateRequest failed: Local: Broker transport failure"):
		return shared.HungUpInLogin
	case mentions(e, "certificate verify failed"):
		return shared.BrokerUntrusted
	case mentions(e, "certificate required", "bad certificate", "unknown ca", "certificate unknown", "certificate expired", "certificate revoked"):
		// With TLS 1.3 these alerts come after the handshake.
		return shared.CertificateRefused
	case mentions(e, "SSL handshake failed") && !mentions(e, "Disconnected", "unexpected eof", "SSL transport error", "reset by peer", "Broken pipe"):
		return shared.HandshakeRefused
	case mentions(e, "SSL handshake failed", "connecting to a PLAINTEXT"), mentions(e, "Disconnected") && mentions(e, "in state SSL_HANDSHAKE"):
		return shared.HungUpInHandshake
	case mentions(e, "Invalid response size 3525"):
		// A TLS alert, read as the length of a response, starts with these digits.
		return shared.PortSpeaksTLS
	case mentions(e, "Invalid response size"), mentions(e, "Disconnected") && mentions(e, "in state APIVERSION_QUERY"):
		return shared.HungUpOnFirstRequest
	case hungUpAtOnce.MatchString(e.String()):
		return shared.HungUpAfterConnecting
	case mentions(e, "Failed to resolve", "Connection refused", "Connection setup timed out", "No route to host", "is unreachable"):
		return shared.Unreachable
	case code == kafka.ErrTransport, code == kafka.ErrResolve, code == kafka.ErrAuthentication, code == kafka.ErrSsl:
		return shared.Disconnected
	}
	return 0
}

var hungUpAtOnce = regexp.MustCompile(`Disconnected.*after \d{1,3}ms in state UP`)

// refusedLogin tells a broker's "no" from a connection lost during a login.
func refusedLogin(e kafka.Error) bool {
	return e.Code() == kafka.ErrAuthentication && !noToken(e) &&
		!mentions(e, "Local: Broker transport failure", "Local: Timed out", "Local: Broker handle destroyed", "Disconnected")
}

func noToken(e kafka.Error) bool { return mentions(e, "Failed to acquire SASL OAUTHBEARER token") }

// aboutOffsets reports whether a transaction failed over its offsets. The code
// may be one that a record gets too, but the topic meant is the one being read.
func aboutOffsets(err error) bool {
	e, _ := errors.AsType[kafka.Error](err)
	return mentions(e, "Failed to commit offsets to transaction", "Failed to add offsets to transaction")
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
	case e.Code() == kafka.ErrGroupAuthorizationFailed:
		return driver.Misconfigured
	case e.IsFatal() && (e.Code() == kafka.ErrUnsupportedFeature || e.Code() == kafka.ErrUnsupportedVersion || e.Code() == kafka.ErrInvalidRequest):
		// The broker lacks group.protocol=consumer, or refuses one of its settings.
		return driver.Misconfigured
	}
	return classOf(e)
}

// advice returns what a person who meets e should do, or "".
func advice(e kafka.Error) string {
	switch {
	case failureOf(e) != 0:
		return failureOf(e).Advice()
	case mentions(e, "Decompression (codec 0x4)"):
		// librdkafka 2.15.1 reports a sound zstd batch over its limit as corrupt, and may
		// give up at a third of the limit: https://github.com/confluentinc/librdkafka/issues/5260.
		return "these records cannot be read, and going on would lose them: if the batch is over 30 MB uncompressed, " +
			"raise receive.message.max.bytes to three times its size; if not, it is corrupt: move the group's offset past it"
	case mentions(e, "failed CRC"):
		return "these records were damaged, and going on would lose them: repair them, or move the group's offset past them"
	case skipsRecords(e):
		return "these records cannot be read, and going on would lose them: repair them, or move the group's offset past them"
	case e.Code() == kafka.ErrUnknownPartition:
		return "the topic has no such partition, or has just been deleted: name one that exists"
	}
	return protocolCode(e).Cure()
}
