package settings

// LoadWith is Load with an environment of the test's own.
var LoadWith = load

// Keys returns the keys of the fields.
func Keys() (keys []string) {
	for _, f := range fields {
		keys = append(keys, f.key)
	}
	return keys
}
