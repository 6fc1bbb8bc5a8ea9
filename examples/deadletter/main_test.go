package main

import (
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	main()
	// Output:
	// charged order a on attempt 1
	// charged order b on attempt 3
	// charged order f on attempt 1
	// dead letter {"id": "c", "card": "declined", "cents": 9900}: the card was declined
	// dead letter {"id": "d", "card": "good", "cents": -5}: the amount is not positive
	// dead letter <order id="e"/>: listener: cannot decode the record: invalid JSON after 1 bytes
}
