package props

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const jaasConfig = "sasl.jaas.config"

// login translates sasl.jaas.config and the class that goes with it.
func (t *translation) login() {
	const handler = "sasl.login.callback.handler.class"
	switch class := t.take(handler); {
	case class == "":
	case strings.HasPrefix(class, "org.apache.kafka.") && simpleName(class) == "OAuthBearerLoginCallbackHandler":
		t.set(handler, "sasl.oauthbearer.method", "oidc")
	default:
		t.refuse(handler, "a Java class cannot run here; %s", useTokenFunction)
	}

	t.retriever()

	text := t.take(jaasConfig)
	if text == "" {
		return
	}
	entry, err := parseJAAS(text)
	if err != nil {
		t.refuse(jaasConfig, `%v; want the form: org.apache.kafka.common.security.plain.PlainLoginModule required username="..." password="...";`, err)
		return
	}
	switch simpleName(entry.module) {
	case "PlainLoginModule":
		t.defaultMechanism("PLAIN")
		t.password(entry.options)
	case "ScramLoginModule":
		if !t.hasMechanism() {
			t.refuse(jaasConfig, "ScramLoginModule needs sasl.mechanism; set it to SCRAM-SHA-256 or SCRAM-SHA-512")
		}
		if strings.EqualFold(entry.options["tokenauth"], "true") {
			t.refuse(jaasConfig, "Harken cannot log in with a delegation token; use a SCRAM user")
		}
		t.password(entry.options)
	case "OAuthBearerLoginModule":
		t.defaultMechanism("OAUTHBEARER")
		t.oauth(entry.options)
	case "Krb5LoginModule":
		t.defaultMechanism("GSSAPI")
		t.option(entry.options, "keyTab", "sasl.kerberos.keytab")
		t.option(entry.options, "principal", "sasl.kerberos.principal")
		t.option(entry.options, "serviceName", "sasl.kerberos.service.name")
	default:
		t.refuse(jaasConfig, "its login module is none of PlainLoginModule, ScramLoginModule, OAuthBearerLoginModule and Krb5LoginModule; for a token, remove it, set sasl.mechanism=OAUTHBEARER and use Config.OAuthToken")
	}
}

// retriever translates the class with which Java fetches an OIDC token. The
// other settings tell Kafka's own classes apart, but for one.
func (t *translation) retriever() {
	const name = "sasl.oauthbearer.jwt.retriever.class"
	switch strings.TrimPrefix(t.take(name), "org.apache.kafka.common.security.oauthbearer.") {
	case "", "DefaultJwtRetriever", "ClientCredentialsJwtRetriever", "FileJwtRetriever":
	case "JwtBearerJwtRetriever":
		t.set(name, "sasl.oauthbearer.grant.type", JWTBearer)
	default:
		t.refuse(name, "a Java class cannot run here; %s", useTokenFunction)
	}
}

func simpleName(class string) string { return class[strings.LastIndexByte(class, '.')+1:] }

func (t *translation) hasMechanism() bool {
	_, java := t.rest["sasl.mechanism"]
	_, native := t.rest["sasl.mechanisms"]
	return java || native
}

func (t *translation) defaultMechanism(m string) {
	if !t.hasMechanism() {
		t.set(jaasConfig, "sasl.mechanism", m)
	}
}

func (t *translation) option(options map[string]string, option, name string) {
	if value, ok := options[option]; ok {
		t.set(jaasConfig, name, value)
	}
}

func (t *translation) password(options map[string]string) {
	for _, option := range []string{"username", "password"} {
		if options[option] == "" {
			t.refuse(jaasConfig, `it has no %s; add %[1]s="..." before the semicolon`, option)
		}
		t.option(options, option, "sasl."+option)
	}
}

var (
	escapeExtension   = strings.NewReplacer(`\`, `\\`, ",", `\,`)
	unescapeExtension = strings.NewReplacer(`\\`, `\`, `\,`, ",")
	oneExtension      = regexp.MustCompile(`(?:\\.|[^,])+`)
)

// Extensions reads sasl.oauthbearer.extensions: pairs of the form key=value, with commas
// between them. As in librdkafka, a backslash keeps a comma in a value.
func Extensions(p map[string]string) map[string]string {
	extensions := map[string]string{}
	for _, item := range oneExtension.FindAllString(p["sasl.oauthbearer.extensions"], -1) {
		if key, value, ok := strings.Cut(unescapeExtension.Replace(item), "="); ok {
			extensions[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return extensions
}

func (t *translation) oauth(options map[string]string) {
	t.option(options, "clientId", "sasl.oauthbearer.client.id")
	t.option(options, "clientSecret", "sasl.oauthbearer.client.secret")
	t.option(options, "scope", "sasl.oauthbearer.scope")
	var extensions []string
	for _, option := range slices.Sorted(maps.Keys(options)) {
		if key, ok := strings.CutPrefix(option, "extension_"); ok {
			extensions = append(extensions, key+"="+escapeExtension.Replace(options[option]))
		}
	}
	if len(extensions) > 0 {
		t.set(jaasConfig, "sasl.oauthbearer.extensions", strings.Join(extensions, ","))
	}
	if subject, ok := options["unsecuredLoginStringClaim_sub"]; ok {
		t.set(jaasConfig, "enable.sasl.oauthbearer.unsecure.jwt", "true")
		t.set(jaasConfig, "sasl.oauthbearer.config", "principal="+subject)
	}
	t.endpointTLS(options)
}

// endpointTLS translates the entry's ssl.* options, which are for the token
// endpoint, as those for brokers are translated, and renames them https.*.
func (t *translation) endpointTLS(options map[string]string) {
	ssl := maps.Clone(options)
	maps.DeleteFunc(ssl, func(name, _ string) bool { return !strings.HasPrefix(name, "ssl.") })
	out, ignored, errs := Translate(ssl)
	for _, err := range errs {
		t.refuse(jaasConfig, "%v", err)
	}
	for _, option := range slices.Sorted(maps.Keys(out)) {
		if name := "https." + strings.TrimPrefix(option, "ssl."); Known(name) {
			t.set(jaasConfig, name, out[option])
		} else {
			ignored = append(ignored, option)
		}
	}
	for _, option := range ignored {
		t.ignored = append(t.ignored, showName(option)+" in "+jaasConfig)
	}
}

// JWTBearer is the sasl.oauthbearer.grant.type that trades a signed assertion
// for a token.
const JWTBearer = "urn:ietf:params:oauth:grant-type:jwt-bearer"

// WithToken returns the properties of a client that has a token function. The
// function takes the place of any other source of tokens.
func WithToken(p map[string]string) map[string]string {
	with := map[string]string{"security.protocol": "sasl_ssl", "sasl.mechanism": "OAUTHBEARER"}
	maps.Copy(with, p)
	delete(with, "sasl.oauthbearer.method")
	return with
}

// UsesTLS reports whether connections to brokers are encrypted.
func UsesTLS(p map[string]string) bool {
	return strings.HasSuffix(word(p["security.protocol"]), "ssl")
}

// Mechanism returns the SASL mechanism of the login, or "" if there is no login.
func Mechanism(p map[string]string) string {
	if !strings.HasPrefix(word(p["security.protocol"]), "sasl_") {
		return ""
	}
	return cmp.Or(p["sasl.mechanism"], p["sasl.mechanisms"], "GSSAPI")
}

// UsesOIDC reports whether the login's tokens come from a provider.
func UsesOIDC(p map[string]string) bool {
	return Mechanism(p) == "OAUTHBEARER" && word(p["sasl.oauthbearer.method"]) == "oidc"
}

// UsesCloudIdentity reports whether they come from a cloud's metadata service.
func UsesCloudIdentity(p map[string]string) bool {
	return UsesOIDC(p) && cmp.Or(word(p["sasl.oauthbearer.metadata.authentication.type"]), "none") != "none"
}

// UsesJWTBearer reports whether they are granted for a signed assertion.
func UsesJWTBearer(p map[string]string) bool {
	return UsesOIDC(p) && word(p["sasl.oauthbearer.grant.type"]) == JWTBearer
}

// HasAssertion reports whether the client has an assertion, or a key to sign one.
func HasAssertion(p map[string]string) bool {
	const prefix = "sasl.oauthbearer.assertion."
	return cmp.Or(p[prefix+"file"], p[prefix+"private.key.file"], p[prefix+"private.key.pem"]) != ""
}
