// Package share tests share groups through the public API.
package share
