// Package nogroup tests reading without joining a group, and WaitCaughtUp.
package nogroup
