package props

import (
	"maps"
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
			t.refuse(jaasConfig, "librdkafka cannot log in with a delegation token; use a SCRAM user")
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

func (t *translation) oauth(options map[string]string) {
	t.option(options, "clientId", "sasl.oauthbearer.client.id")
	t.option(options, "clientSecret", "sasl.oauthbearer.client.secret")
	t.option(options, "scope", "sasl.oauthbearer.scope")
	var extensions []string
	for _, option := range slices.Sorted(maps.Keys(options)) {
		if key, ok := strings.CutPrefix(option, "extension_"); ok {
			extensions = append(extensions, key+"="+options[option])
		}
	}
	if len(extensions) > 0 {
		t.set(jaasConfig, "sasl.oauthbearer.extensions", strings.Join(extensions, ","))
	}
	if subject, ok := options["unsecuredLoginStringClaim_sub"]; ok {
		t.set(jaasConfig, "enable.sasl.oauthbearer.unsecure.jwt", "true")
		t.set(jaasConfig, "sasl.oauthbearer.config", "principal="+subject)
	}
}
