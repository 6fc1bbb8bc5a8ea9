package errorhandler

// Permanent marks err as one that no retry can help: the record goes straight
// to the recoverer. The mark survives wrapping with %w. Permanent(nil) is nil.
// The function of that name in package backoff has no such effect.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &PermanentError{Err: err}
}

// A PermanentError is what [Permanent] returns. The zero value is permanent
// too, and gives no cause.
type PermanentError struct{ Err error }

// Error returns the text of Err.
func (e *PermanentError) Error() string {
	if e.Err == nil {
		return "permanent failure"
	}
	return e.Err.Error()
}

// Unwrap returns Err.
func (e *PermanentError) Unwrap() error { return e.Err }

// Stop returns an error by which a handler or a recoverer ends the container's
// Run, which then returns an error that wraps err. The record stays
// uncommitted. The request survives wrapping with %w, and Stop(nil) stops too.
func Stop(err error) error { return &StopError{Err: err} }

// A StopError is what [Stop] returns. The zero value is Stop(nil).
type StopError struct{ Err error }

// Error says that a stop was asked for, and why.
func (e *StopError) Error() string {
	if e.Err == nil {
		return "stop requested"
	}
	return "stop requested: " + e.Err.Error()
}

// Unwrap returns Err.
func (e *StopError) Unwrap() error { return e.Err }
