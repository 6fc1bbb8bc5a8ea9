package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"time"
)

// results are what -json stores, by scenario.
type results map[string]series

// A series is every round of one scenario.
type series struct {
	Setting string  `json:"setting"`
	Rounds  []round `json:"rounds"`
}

// setting describes when and where figures are being taken.
func setting(broker string, s size) string {
	model := "CPU"
	info, _ := os.ReadFile("/proc/cpuinfo") // other systems go without the name
	if _, rest, ok := strings.Cut(string(info), "model name"); ok {
		line, _, _ := strings.Cut(rest, "\n")
		model = strings.Trim(line, "\t :")
	}
	return fmt.Sprintf("%s, %d %s cores, %s/%s, %s, %s, size %g",
		time.Now().UTC().Format(time.DateOnly), runtime.NumCPU(), model, runtime.GOOS, runtime.GOARCH, runtime.Version(), broker, s)
}

// loadResults takes a file that does not exist as empty.
func loadResults(path string) (results, error) {
	rs := results{}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return rs, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &rs)
	}
	if err != nil {
		return nil, fmt.Errorf("reading results from %s: %w", path, err)
	}
	return rs, nil
}

func (rs results) save(path string) error {
	data, err := json.MarshalIndent(rs, "", "\t")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}
