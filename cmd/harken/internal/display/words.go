package display

import (
	"fmt"

	"github.com/harken/harken/internal/spelling"
)

// Count returns n with a noun, as in "1 record" and "2 records".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// DidYouMean returns the end of a sentence about an unknown name, or "".
func DidYouMean(name string, known []string) string {
	if near := spelling.Nearest(name, known); near != "" && near != name {
		return fmt.Sprintf("; did you mean %q?", near)
	}
	return ""
}
