package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

var scrapedName = regexp.MustCompile(`(?m)^(\w+)|[{,](\w+)="`)

// namesIn returns the metrics and labels of a scrape, and those that Prometheus adds.
func namesIn(scrape string) map[string]bool {
	names := map[string]bool{"job": true, "instance": true}
	for _, m := range scrapedName.FindAllStringSubmatch(scrape, -1) {
		names[m[1]+m[2]] = true
	}
	return names
}

var (
	// notAName matches a query's strings, ranges, numbers, functions and keywords.
	notAName = regexp.MustCompile(`"[^"]*"|\[[^\]]*\]|\b\d[\w.]*|\w+ ?\(|\b(sum|max|count|and|or|unless|offset)\b`)
	word     = regexp.MustCompile(`\w+`)
	// inTemplate matches a label in an alert's text or a panel's legend.
	inTemplate = regexp.MustCompile(`\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`)
)

// namesQueriedIn returns the metrics and labels that a file of YAML or JSON names.
func namesQueriedIn(t *testing.T, path string) (names []string) {
	t.Helper()
	var root yaml.Node
	if err := yaml.Load([]byte(read(t, path)), &root); err != nil {
		t.Fatal(err)
	}
	var visit func(n *yaml.Node)
	visit = func(n *yaml.Node) {
		for i, child := range n.Content {
			isValue := n.Kind == yaml.MappingNode && i%2 == 1
			if isValue && (n.Content[i-1].Value == "expr" || strings.HasPrefix(child.Value, "label_values(")) {
				names = append(names, word.FindAllString(notAName.ReplaceAllString(child.Value, " "), -1)...)
			}
			for _, m := range inTemplate.FindAllStringSubmatch(child.Value, -1) {
				names = append(names, m[1])
			}
			visit(child)
		}
	}
	visit(&root)
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func TestEveryAlertPointsToItsSectionOfTheRunbook(t *testing.T) {
	t.Parallel()
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert       string
				Annotations struct{ Runbook string }
			}
		}
	}
	if err := yaml.Load([]byte(read(t, "monitoring/alerts.yml")), &file); err != nil {
		t.Fatal(err)
	}
	var alerts, sections []string
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			alerts = append(alerts, rule.Alert)
			if want := "docs/runbook.md#" + strings.ToLower(rule.Alert); rule.Annotations.Runbook != want {
				t.Errorf("the runbook of %s is %q; want %q", rule.Alert, rule.Annotations.Runbook, want)
			}
		}
	}
	for _, m := range regexp.MustCompile(`(?m)^## (Harken\w+)`).FindAllStringSubmatch(read(t, "../../docs/runbook.md"), -1) {
		sections = append(sections, m[1])
	}
	if len(alerts) == 0 || !slices.Equal(alerts, sections) {
		t.Errorf("the alerts are\n%v\nand the runbook's sections are\n%v", alerts, sections)
	}
}
