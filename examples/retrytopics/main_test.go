package main

import (
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	main()
	// Unordered output:
	// webhooks-0@0 attempt 1 from webhooks: too many requests
	// webhooks-0@1 attempt 1 from webhooks: connection refused
	// webhooks-0@2 attempt 1 from webhooks: delivered
	// webhooks-0@0 attempt 2 from webhooks-retry-500: delivered
	// webhooks-0@1 attempt 2 from webhooks-retry-500: connection refused
	// webhooks-0@1 attempt 3 from webhooks-retry-1000: connection refused
	// webhooks-0@1 is given up after 3 attempts: connection refused
}
