package source

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const maxProfiles = 100

func isProfileCondition(e Entry) bool {
	return e.Key.Is("spring.config.activate.on-profile") ||
		e.Key.Is("spring.profiles") && e.Value != "" // before Spring Boot 2.4
}

func isPlatformCondition(e Entry) bool { return e.Key.Is("spring.config.activate.on-cloud-platform") }

func (d document) conditional() bool {
	return slices.ContainsFunc(d, isProfileCondition) || slices.ContainsFunc(d, isPlatformCondition)
}

// An activation decides which conditional documents count.
type activation struct {
	profiles []string // the files of a later one win
	platform string
	values   *Expander
}

var profileName = regexp.MustCompile(`^[\pL\pN_.+@-]{1,100}$`)

// activate finds the active profiles in s, which has no conditional document.
func activate(s *Set) (*activation, error) {
	a := &activation{values: s.Expander(), platform: "none"}
	if _, ok := s.variables["KUBERNETES_SERVICE_HOST"]; ok {
		a.platform = "kubernetes"
	}
	if e, ok := s.Lookup("spring.main.cloud-platform"); ok {
		a.platform = cmp.Or(e.Value, a.platform)
	}
	// No other list adds up over the documents and the environment.
	for _, e := range s.strongestFirst("spring.profiles.include") {
		if err := a.add(s, e); err != nil {
			return nil, err
		}
	}
	err := a.addListed(s, "spring.profiles.active")
	if err == nil && a.profiles == nil {
		err = a.addListed(s, "spring.profiles.default")
	}
	if err == nil && a.profiles == nil {
		a.profiles = []string{"default"}
		err = a.addListed(s, "spring.profiles.group.default")
	}
	return a, err
}

// addListed adds the entry that is in force for key, if there is one.
func (a *activation) addListed(s *Set, key string) error {
	if entries := s.strongestFirst(key); len(entries) > 0 {
		return a.add(s, entries[0])
	}
	return nil
}

// add activates the profiles that e lists, each followed by its group.
func (a *activation) add(s *Set, e Entry) error {
	value, err := a.values.Expand(e)
	if err != nil {
		return fmt.Errorf("%v: %w", e, err)
	}
	for _, profile := range List(value) {
		switch {
		case !profileName.MatchString(profile):
			return fmt.Errorf("%v: want names of profiles, with commas between them", e)
		case slices.Contains(a.profiles, profile):
			continue
		case len(a.profiles) == maxProfiles:
			return fmt.Errorf("%v: more profiles are active than the limit of %d", e, maxProfiles)
		}
		a.profiles = append(a.profiles, profile)
		if err := a.addListed(s, "spring.profiles.group."+profile); err != nil {
			return err
		}
	}
	return nil
}

// filter returns the documents whose conditions all hold.
func (a *activation) filter(documents []document) ([]document, error) {
	var kept []document
	for _, d := range documents {
		keep := true
		for _, e := range d {
			ok, err := a.allows(e)
			if err != nil {
				return nil, fmt.Errorf("%v: %w", e, err)
			}
			keep = keep && ok
		}
		if keep {
			kept = append(kept, d)
		}
	}
	return kept, nil
}

// allows reports whether e is no condition, or one that holds.
func (a *activation) allows(e Entry) (bool, error) {
	if isPlatformCondition(e) {
		return relaxed(e.Value) == relaxed(a.platform), nil
	}
	if !isProfileCondition(e) {
		return true, nil
	}
	value, err := a.values.Expand(e)
	if err != nil {
		return false, err
	}
	matched := false
	for _, text := range List(value) {
		x := expression{rest: text, active: a.profiles}
		matched = x.terms(0) || matched
		if x.malformed || x.rest != "" {
			return false, errExpression
		}
	}
	return matched || strings.TrimSpace(value) == "", nil
}

var errExpression = errors.New(`want a profile or an expression such as "prod & (eu | !test)"; & and | together need parentheses`)

// An expression evaluates a condition on profiles as it reads it.
type expression struct {
	rest      string
	active    []string
	malformed bool
}

func (x *expression) take(mark string) (ok bool) {
	x.rest, ok = strings.CutPrefix(strings.TrimSpace(x.rest), mark)
	return ok
}

// terms reads terms that are joined either all by & or all by |.
func (x *expression) terms(depth int) bool {
	result := x.term(depth)
	if strings.HasPrefix(strings.TrimSpace(x.rest), "&") {
		for x.take("&") {
			result = x.term(depth) && result
		}
		return result
	}
	for x.take("|") {
		result = x.term(depth) || result
	}
	return result
}

func (x *expression) term(depth int) bool {
	switch {
	case depth > maxDepth:
		x.malformed, x.rest = true, ""
		return false
	case x.take("!"):
		return !x.term(depth + 1)
	case x.take("("):
		result := x.terms(depth + 1)
		x.malformed = !x.take(")") || x.malformed
		return result
	}
	end := strings.IndexAny(x.rest, "!&|() \t")
	if end < 0 {
		end = len(x.rest)
	}
	name := x.rest[:end]
	x.rest, x.malformed = x.rest[end:], x.malformed || name == ""
	return slices.Contains(x.active, name)
}
