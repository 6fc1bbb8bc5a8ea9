package main

import (
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	main()
	// Output:
	// sent invoice a on attempt 1
	// sent invoice b on attempt 1
	// sent invoice b on attempt 2
	// sent invoice d on attempt 1
	// aborted transactions: 1
	// invoice a: {"cents": 1200}
	// invoice b: {"cents": 450}
	// invoice d: {"cents": 300}
	// dead letter <order id="c"/>
}
