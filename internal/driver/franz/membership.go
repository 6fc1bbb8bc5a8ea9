package franz

// A membership implements [driver.Membership].
type membership struct {
	group      string
	memberID   string  // "" for a consumer that commits without joining
	generation int32   // the member epoch under group.protocol=consumer; -1 without a memberID
	instanceID *string // nil unless the member is static
}

func (m membership) Group() string { return m.group }
