// Package settings fills in containers' Configs from YAML files, .properties
// files and the environment. It reads a Spring Boot service's application.yml as
// it is, with its profiles and placeholders.
//
//	spring.kafka.*                   fills what the code left zero
//	harken.<field>                   does the same, and wins over Spring's
//	harken.listeners.<name>.<field>  overrides the code, for one listener
//
// Each key also has a variable, such as HARKEN_LISTENERS_ORDERS_WORKERS. Other
// keys are passed over. docs/configuration.md lists the keys and their values.
//
// Errors and logs name a key and its place, and never show a value.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/harken/harken/container"
	"github.com/harken/harken/container/settings/internal/source"
)

// Settings are what [Load] has read. They do not change, and any goroutine may
// use them. The zero value has no settings.
type Settings struct {
	// Behind a function, so that printing Settings shows no password.
	loaded func() loaded
}

type loaded struct {
	set    *source.Set
	shared layer // for every listener
	notes  notes
}

// Load reads the files at paths, and then the environment. A later one wins
// over an earlier one. With no path it reads the environment alone.
//
// A file must exist, end in .yml, .yaml or .properties, and hold at most 1 MiB.
// If the profile "prod" is active, application-prod.yml is read after
// application.yml, where there is one.
//
// Load reports up to 25 mistakes at once. Those under harken.listeners are left
// to [Settings.Apply], which knows the listeners.
func Load(paths ...string) (*Settings, error) { return load(paths, os.Environ()) }

func load(paths, environ []string) (*Settings, error) {
	set, err := source.Load(paths, environ)
	if err != nil {
		return nil, fmt.Errorf("settings: %w", err)
	}
	r := newReader(set)
	classpath := "."
	if len(paths) > 0 {
		classpath = filepath.Dir(paths[0])
	}
	shared := r.spring(classpath)
	shared.merge(r.harken(slices.DeleteFunc(set.Under("harken"), isForOneListener)))
	if err := r.err(); err != nil {
		return nil, err
	}
	return &Settings{func() loaded { return loaded{set, shared, r.notes} }}, nil
}

// Apply changes configs as the settings say. Give it all of the program's
// Configs at once, since settings for any other listener are an error. A
// listener's name is its Name, or else its Group.
//
// A shared setting that a listener has no use for, such as a group with
// [container.NoGroup], is left out there. Apply logs those and any warnings to
// the Configs' Loggers. On an error it changes no Config. It does not check
// Configs as a whole: [container.New] does. So a handler may be set afterwards, such
// as one that needs the schema registry's Properties. Apply takes a Config that has
// no handler for one that will get a Handler, not a BatchHandler.
func (s *Settings) Apply(configs ...*container.Config) error {
	if i := slices.Index(configs, nil); i >= 0 {
		return fmt.Errorf("settings: Config %d of %d is nil; pass the address of each", i+1, len(configs))
	}
	if s == nil {
		return errors.New("settings: Apply on nil Settings; check the error from Load")
	}
	if s.loaded == nil {
		return nil
	}
	l := s.loaded()
	names := make([]string, len(configs))
	for i, c := range configs {
		names[i] = listenerName(*c, l.shared)
	}
	r := newReader(l.set)
	own := r.listeners(names)
	results, leftOut := make([]container.Config, len(configs)), make([][]string, len(configs))
	for i, c := range configs {
		results[i], leftOut[i] = configure(*c, l.shared, own[names[i]])
		r.checkUsed(results[i], own[names[i]])
	}
	if err := r.err(); err != nil {
		return err
	}
	for i, c := range configs {
		log := cmp.Or(c.Logger, slog.Default())
		if i == 0 {
			l.notes.log(log)
			r.notes.log(log)
		}
		if leftOut[i] != nil {
			log.Info("leaving out shared settings that this listener has no use for", "listener", names[i], "settings", join(leftOut[i]))
		}
		*c = results[i]
	}
	return nil
}
