package source

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"regexp"
	"strconv"
	"strings"
)

// An Expander replaces placeholders, ${name} and ${name:default}. Its limits
// hold for all of its calls together, so one goroutine at a time may use it.
type Expander struct {
	set          *Set
	placeholders int
	bytes        int // read so far
}

// Expander returns an Expander that takes its values from s.
func (s *Set) Expander() *Expander { return &Expander{set: s} }

// ErrUnbounded is returned once an Expander has passed a limit.
var ErrUnbounded = fmt.Errorf("placeholders expand past the limit of %d levels, %d values or %d MiB; look for one that refers to itself",
	maxDepth, maxNodes, maxExpanded>>20)

// buildToken matches a value such as @project.version@.
const buildToken = `@[\w.-]+@`

var wholeBuildToken = regexp.MustCompile(`^` + buildToken + `$`)

// Expand returns the value of e without placeholders.
func (x *Expander) Expand(e Entry) (string, error) { return x.expand(e.Value, e.FromEnvironment(), 0) }

// expand leaves a placeholder that has no value as it is if text is a variable's.
// It may be a password that nobody could have escaped.
func (x *Expander) expand(text string, variable bool, depth int) (string, error) {
	if x.bytes += len(text); depth > maxDepth || x.placeholders > maxNodes || x.bytes > maxExpanded {
		return "", ErrUnbounded
	}
	if !variable && wholeBuildToken.MatchString(text) {
		return "", errors.New("its value has the form @name@, which only Maven fills in; write the value, or take it from a variable with ${NAME}")
	}
	var b strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		if unescaped, ok := strings.CutSuffix(before, `\`); ok && found && !variable {
			b.WriteString(unescaped + "${")
			text = after
			continue
		}
		inside, rest, closed := cutOutsideBraces(after, '}')
		if !closed {
			return b.String() + text, nil
		}
		value, err := x.resolve(inside, variable, depth+1)
		if err != nil {
			return "", err
		}
		b.WriteString(before + value)
		text = rest
	}
}

// resolve returns the value of the placeholder that has inside between its braces.
func (x *Expander) resolve(inside string, variable bool, depth int) (string, error) {
	x.placeholders++
	name, fallback, hasDefault := cutOutsideBraces(inside, ':')
	name, err := x.expand(name, variable, depth)
	if err != nil {
		return "", err
	}
	name = strings.TrimSpace(name)
	if e, ok := x.set.Lookup(name); ok {
		return x.expand(e.Value, e.FromEnvironment(), depth)
	}
	switch value, isRandom := random(name); {
	case isRandom:
		return value, nil
	case hasDefault:
		return x.expand(fallback, variable, depth)
	case variable:
		return "${" + inside + "}", nil
	case placeholderName.MatchString(inside):
		return "", fmt.Errorf("${%s} has no value; set it in the environment, or give it a default as in ${%[1]s:default}", inside)
	}
	return "", errors.New(`a placeholder has no value; set it in the environment, or write \${ if it is not meant as one`)
}

// placeholderName matches a variable or a key. Other text between ${ and } is
// not shown, since it may be part of a password.
var placeholderName = regexp.MustCompile(`^([A-Z][A-Z0-9_]{0,99}|[a-z][a-z0-9-]{0,49}(\.[\w-]{1,50}){1,9})$`)

// cutOutsideBraces cuts s at the first mark that is not inside a pair of braces.
func cutOutsideBraces(s string, mark byte) (before, after string, found bool) {
	open := 0
	for i := range len(s) {
		switch {
		case s[i] == mark && open == 0:
			return s[:i], s[i+1:], true
		case s[i] == '{':
			open++
		case s[i] == '}':
			open--
		}
	}
	return s, "", false
}

var randomRange = regexp.MustCompile(`^random\.(?:int|long)[(\[](?:(\d{1,18}), ?)?(\d{1,18})[)\]]$`)

// random returns one of Spring Boot's random values.
func random(name string) (value string, ok bool) {
	var b [16]byte
	switch name {
	case "random.value":
		_, _ = rand.Read(b[:]) // it never fails
		return hex.EncodeToString(b[:]), true
	case "random.uuid":
		_, _ = rand.Read(b[:])
		b[6], b[8] = b[6]&0x0F|0x40, b[8]&0x3F|0x80
		return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:]), true
	case "random.int":
		return strconv.Itoa(int(mathrand.Int32())), true
	case "random.long":
		return strconv.FormatInt(mathrand.Int64(), 10), true
	}
	bounds := randomRange.FindStringSubmatch(name)
	if bounds == nil {
		return "", false
	}
	low, _ := strconv.ParseInt(bounds[1], 10, 64) // 0 if it is left out
	high, _ := strconv.ParseInt(bounds[2], 10, 64)
	if low >= high {
		return "", false
	}
	return strconv.FormatInt(low+mathrand.Int64N(high-low), 10), true
}
