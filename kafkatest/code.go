package kafkatest

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// An ErrorCode is an error code of Kafka's protocol; zero is success. Any code
// may be used by number, not only those named here.
type ErrorCode int16

// The codes that tests most often need.
const (
	UnknownServerError        ErrorCode = -1
	UnknownTopicOrPartition   ErrorCode = 3
	NotLeaderOrFollower       ErrorCode = 6
	RequestTimedOut           ErrorCode = 7
	MessageTooLarge           ErrorCode = 10
	OffsetMetadataTooLarge    ErrorCode = 12
	CoordinatorLoadInProgress ErrorCode = 14
	CoordinatorNotAvailable   ErrorCode = 15
	NotCoordinator            ErrorCode = 16
	NotEnoughReplicas         ErrorCode = 19
	IllegalGeneration         ErrorCode = 22
	UnknownMemberID           ErrorCode = 25
	RebalanceInProgress       ErrorCode = 27
	TopicAuthorizationFailed  ErrorCode = 29
	GroupAuthorizationFailed  ErrorCode = 30
	FencedInstanceID          ErrorCode = 82
	ProducerFenced            ErrorCode = 90
	FencedMemberEpoch         ErrorCode = 110
	StaleMemberEpoch          ErrorCode = 113
)

// String returns the code's name in the protocol, such as "NOT_COORDINATOR".
func (c ErrorCode) String() string {
	if c == 0 {
		return "NONE"
	}
	if err := kerr.TypedErrorForCode(int16(c)); err != nil && err.Code == int16(c) {
		return err.Message
	}
	return fmt.Sprintf("ErrorCode(%d)", int16(c))
}
