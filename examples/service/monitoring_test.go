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
