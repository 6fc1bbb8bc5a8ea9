// Package transactions tests containers that have a TransactionalID. It holds
// only tests, which run in process or on the cluster in HARKEN_TEST_BROKERS.
package transactions
