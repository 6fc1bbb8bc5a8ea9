// Package upgrade builds the first release from the git history, and shows that
// its examples run on this one, that what it stores is read whole, and that a
// group can move from it pod by pod. Its tests need the build tag upgrade, a C
// compiler, and servers in HARKEN_TEST_BROKERS and HARKEN_TEST_POSTGRES.
package upgrade
