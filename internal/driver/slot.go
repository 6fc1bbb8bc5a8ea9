package driver

// A Slot holds a Driver, or nil for the default. producer.Driver embeds one
// under an unexported name, so that users can pass a driver around while its
// methods stay out of the public API.
type Slot struct{ held Driver }

func (s *Slot) driver() *Driver { return &s.held }

// A Holder is a pointer to a struct that embeds a [Slot].
type Holder interface{ driver() *Driver }

// In returns h's driver, to read or to set.
func In(h Holder) *Driver { return h.driver() }
