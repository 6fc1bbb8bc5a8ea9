package pace

import "testing"

// Only the result of a call adds to the allowance, and without a breaker none is looked at.
func TestWithoutABreakerNoNumberOfCallsUsesUpTheAllowance(t *testing.T) {
	b := breaker{allowance: 1}
	b.ended(b.start(0), Result{}, 0)
	if until := b.heldUntil(); until != 0 {
		t.Errorf("calls are held until %v", until)
	}
}
