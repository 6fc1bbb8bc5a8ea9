// Package oncall tests pacing, Park, Skip and the ControlTopic on a real client. Their many
// combinations, and all that depends on exact times, are in internal/member/membertest.
package oncall
