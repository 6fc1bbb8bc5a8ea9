package settings_test

import (
	"encoding/binary"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"
)

func inUTF16(order binary.AppendByteOrder) func(string) string {
	return func(s string) string {
		var b []byte
		for _, unit := range utf16.Encode([]rune("\uFEFF" + s)) {
			b = order.AppendUint16(b, unit)
		}
		return string(b)
	}
}

func replace(old, with string) func(string) string {
	return func(s string) string { return strings.ReplaceAll(s, old, with) }
}

var indentation = regexp.MustCompile(`(?m)^ +`)

func indentWith(unit string) func(string) string {
	return func(s string) string { return indentation.ReplaceAllStringFunc(s, replace("  ", unit)) }
}

func TestAFileAsPeopleSaveItGivesOneResult(t *testing.T) {
	t.Parallel()
	for name, save := range map[string]func(string) string{
		"clean":            func(s string) string { return s },
		"byte order mark":  func(s string) string { return "\uFEFF" + s },
		"joined files":     replace("\nharken", "\n\uFEFFharken"),
		"CRLF":             replace("\n", "\r\n"),
		"CR":               replace("\n", "\r"),
		"UTF-16LE":         inUTF16(binary.LittleEndian),
		"UTF-16BE":         inUTF16(binary.BigEndian),
		"Latin-1":          replace("ü", "\xFC"),
		"tabs":             indentWith("\t"),
		"four spaces":      indentWith("    "),
		"no-break spaces":  replace("  ", "\u00A0 "),
		"after colons too": replace(": ", ":\u00A0"),
		"no last newline":  strings.TrimSpace,
		"blank lines":      func(s string) string { return "\n \n" + s + "\n\n  \n" },
		"trailing space":   replace("\n", " \t\n"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			checkSample(t, input{yaml: save(read(t, "testdata/application.yml"))})
			checkSample(t, input{properties: save(read(t, "testdata/application.properties"))})
		})
	}
}

func TestYAML(t *testing.T) {
	t.Parallel()
	checkChanges(t, []change{
		{name: "only comments", in: yaml("# nothing", "---", "---", "# more", "...")},
		{name: "an alias", in: yaml("n: &n 2", "harken.workers: *n"), want: config{Workers: 2}},
		{
			name: "merged keys yield to their mapping's",
			in:   yaml("a: &a {workers: 1, group: a, properties: {client.id: a}}", "b: &b {group: b, concurrency: 3}", "harken:", "  workers: 2", "  properties: {}", "  <<: [*a, *b]"),
			want: config{Workers: 2, Group: "a", Concurrency: 3},
		},
		{name: "nested properties", in: yaml("harken.properties:", "  sasl:", "    password: no"), want: with("sasl.password=no")},
		{name: "values for Maven", in: yaml("info:", "  version: @project.version@ # filled in", "harken.workers: 2"), want: config{Workers: 2}},
		{name: "other keys", in: yaml("harkening: 1", "spring.kafkaesque.x: ${UNSET}", "routes: [{id: a, uris: [b]}]")},
	})
}

func TestPlaceholders(t *testing.T) {
	t.Parallel()
	var changes []change
	for text, want := range map[string]string{
		"${A}-${B:b}":          "a-b",
		"${B:http://x:1/{y}}":  "http://x:1/{y}",
		"${B:${C:${A}}}":       "a",
		"${${NAME}}":           "a",
		"${EMPTY:x}y":          "y",
		"${my.team-name}":      "from-variable",
		"${app.other-key}":     "a!",
		"${app.list[1]:x}":     "second",
		"${lower.case:x}":      "found",
		"${PORT:80}":           "80",
		`\${A}`:                "${A}",
		"$A ${A":               "$A ${A",
		"n${random.int[7,8]}":  "n7",
		"n${random.long(1)}":   "n0",
		"${random.int(0):bad}": "bad",
	} {
		in := yaml("port: ${PORT:80}", "app.list: [first, second]", "my.team-name: from-file", "app.otherKey: ${A}!", "harken.group: '"+text+"'")
		changes = append(changes, change{name: text, in: in.with("lower_case=found", "A=a", "NAME=A", "EMPTY=", "MY_TEAMNAME=from-variable"), want: config{Group: want}})
	}
	checkChanges(t, changes)
}

func TestARandomValueIsTheSameForEveryListener(t *testing.T) {
	t.Parallel()
	var a, b, later config
	in := env("HARKEN_GROUP=${random.uuid}")
	_, _ = in.apply(t, &a, &b)
	_, _ = in.apply(t, &later)
	if len(a.Group) != 36 || a.Group != b.Group || a.Group == later.Group {
		t.Errorf("the groups are %q and %q, and then %q", a.Group, b.Group, later.Group)
	}
}

func TestProfiles(t *testing.T) {
	t.Parallel()
	var changes []change
	add := func(head, condition string, want bool, env ...string) {
		c := change{name: head + " " + condition + " " + strings.Join(env, " "), in: yaml(head, "---", condition, "harken.create-topics: true").with(env...)}
		c.want.CreateTopics = want
		changes = append(changes, c)
	}
	const on = "spring.config.activate.on-profile: "
	for condition, want := range map[string]bool{
		"prod": true, "dev": false, "default": false, "dev, eu": true, "[dev, eu]": true, `"!dev"`: true, `"!prod"`: false,
		"prod & eu": true, "prod & dev": false, "dev | eu": true, "prod & (dev | !us)": true, `"!(prod | dev)"`: false,
	} {
		add("spring.profiles.active: prod,eu", on+condition, want)
	}
	add("", on+"default", true)
	add("", on+"prod", false)
	add("spring.profiles.default: local", on+"local", true)
	add("spring.profiles.active: dev", on+"dev", false, "SPRING_PROFILES_ACTIVE=prod")
	add("spring.profiles.active: ${STAGE:dev}", on+"prod", true, "STAGE=prod")
	add("spring.profiles: {active: a, include: [b]}", on+"a & b", true)
	add("spring.profiles.include: a\n---\nspring.profiles.include: b", on+"a & b & c", true, "SPRING_PROFILES_INCLUDE=c")
	add("spring.profiles.active: a", on+"b & c & !a", true, "SPRING_PROFILES_ACTIVE_0=b", "SPRING_PROFILES_ACTIVE_1=c")
	add("spring.profiles: {active: a, group: {a: [b], b: [a, c]}}", on+"c", true)
	add("spring.profiles.active: prod", "spring.profiles: prod", true)
	add("spring.profiles.active: prod", "spring.profiles: dev", false)
	add("", "spring.config.activate.on-cloud-platform: kubernetes", false)
	add("", "spring.config.activate.on-cloud-platform: kubernetes", true, "KUBERNETES_SERVICE_HOST=x")
	checkChanges(t, changes)
}

func TestAProfileHasItsDocumentsAndItsFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	base := write(t, dir, "application.properties", "harken.workers=1\nharken.group=base\n#---\nspring.config.activate.on-profile=b\nharken.concurrency=2")
	write(t, dir, "application-a.yml", "harken: {workers: 2, group: a}")
	write(t, dir, "application-b.properties", "harken.workers=3")
	write(t, dir, "application-c.yml", "not read")
	var c config
	if _, err := apply([]string{base}, []string{"SPRING_PROFILES_ACTIVE=a,b,none"}, &c); err != nil {
		t.Fatal(err)
	}
	checkConfig(t, c, config{Workers: 3, Group: "a", Concurrency: 2})
}

func TestThreeHyphensAmongCommentsSeparateNothing(t *testing.T) {
	t.Parallel()
	var changes []change
	for between, separates := range map[string]bool{
		"#---": true, "!--- ": true, "# a\n\n#---\n": true, "! a\n#---": true, "#---\n#---": true,
		" #---": false, "#----": false, "# a\n#---": false, "#---\n# a": false, "#---\n\n! a": false, "#---\n# Kafka\n#---": false,
	} {
		in := properties("spring.config.activate.on-profile=prod", between, "harken.create-topics=true")
		changes = append(changes, change{name: between, in: in, want: config{CreateTopics: separates}})
	}
	checkChanges(t, changes)
}
