// Package project has only tests, of the repository as a whole: its exported
// API, what its packages import, and the code and links in its docs.
package project
