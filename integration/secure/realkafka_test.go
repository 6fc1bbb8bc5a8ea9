//go:build realkafka

package secure_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/kafkatest"
)

func execute(t *testing.T, dir string, env []string, name string, args ...string) {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}

// freeAddresses returns n different addresses on which nothing listens.
func freeAddresses(t *testing.T, n int) (addresses []string) {
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		expect.NoError(t, err)
		defer func() { expect.NoError(t, l.Close()) }()
		addresses = append(addresses, l.Addr().String())
	}
	return addresses
}

// startKafka starts a broker that trusts p's authority and the certificates in
// alsoTrusted. Its SASL_SSL listener takes unsigned OAUTHBEARER tokens that have
// the scope "kafka".
func startKafka(t *testing.T, p pki, alsoTrusted string) cluster {
	a := freeAddresses(t, 6)
	k := cluster{pki: p, tls: a[0], mutualTLS: a[1], saslTLS: a[2], saslPlaintext: a[3]}
	plaintext, controller := a[4], a[5]
	listeners := fmt.Sprintf("PLAINTEXT://%s,TLS://%s,MUTUAL://%s,LOGIN://%s,CLEAR://%s", plaintext, k.tls, k.mutualTLS, k.saslTLS, k.saslPlaintext)
	const modules = "org.apache.kafka.common.security."
	plain := modules + `plain.PlainLoginModule required user_billing="` + quotedPassword + `";`
	server := file(t, "server.properties", strings.Join([]string{
		"controller.quorum.voters=1@" + controller,
		"listeners=CONTROLLER://" + controller + "," + listeners,
		"advertised.listeners=" + listeners,
		"listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,TLS:SSL,MUTUAL:SSL,LOGIN:SASL_SSL,CLEAR:SASL_PLAINTEXT",
		"ssl.truststore.type=PEM",
		"ssl.truststore.location=" + file(t, "trusted.pem", p.authority.certPEM+alsoTrusted),
		presenting(t, p.broker),
		"listener.name.mutual.ssl.client.auth=required",
		"listener.name.clear.sasl.enabled.mechanisms=PLAIN",
		"listener.name.clear.plain.sasl.jaas.config=" + plain,
		"listener.name.login.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		"listener.name.login.plain.sasl.jaas.config=" + plain,
		"listener.name.login.scram-sha-256.sasl.jaas.config=" + modules + "scram.ScramLoginModule required;",
		"listener.name.login.scram-sha-512.sasl.jaas.config=" + modules + "scram.ScramLoginModule required;",
		"listener.name.login.oauthbearer.sasl.jaas.config=" + modules +
			`oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";`,
	}, "\n"))
	const script = "../../scripts/kafka"
	dir := t.TempDir()
	execute(t, "", []string{"HARKEN_KAFKA_PROPERTIES=" + server}, script, "start", dir)
	t.Cleanup(func() { execute(t, "", nil, script, "stop", dir) })

	admin, err := kadm.NewOptClient(kgo.SeedBrokers(plaintext))
	expect.NoError(t, err)
	defer admin.Close()
	for _, m := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "billing", Mechanism: m, Iterations: 4096, Password: password}})
		expect.NoError(t, errors.Join(err, altered.Error()))
	}
	b := kafkatest.Attach(t, plaintext)
	// The broker learns of topics and users in order, so it has the users once it has this.
	b.CreateTopic("orders", 1)
	k.topic = func(*testing.T, string) string {
		name := rand.Text()
		b.CreateTopic(name, 1)
		return name
	}
	return k
}

// tokens returns a source of unsigned tokens with a scope.
func tokens(scope string) func(context.Context) (container.OAuthToken, error) {
	return func(context.Context) (container.OAuthToken, error) {
		expiry := time.Now().Add(time.Hour)
		return container.OAuthToken{
			Value:  unsignedToken(scope, expiry),
			Expiry: expiry, Principal: "billing", Extensions: map[string]string{"traceId": "7"},
		}, nil
	}
}

func TestApacheKafka(t *testing.T) {
	p, dir := newPKI(t), t.TempDir()
	keytool := func(args string) {
		execute(t, dir, nil, "keytool", append(strings.Fields(args), "-storetype", "JKS", "-storepass", secret)...)
	}
	keytool("-genkeypair -keystore client.jks -keyalg EC -dname CN=billing -keypass " + secret)
	keytool("-exportcert -keystore client.jks -rfc -file client.crt")
	keytool("-importcert -keystore trust.jks -noprompt -file " + file(t, "authority.pem", p.authority.certPEM))
	selfSigned, err := os.ReadFile(filepath.Join(dir, "client.crt"))
	expect.NoError(t, err)
	k := startKafka(t, p, string(selfSigned))

	k.accepts(t, "stores made by keytool", client{address: k.mutualTLS, properties: fmt.Sprintf(`security.protocol=SSL
ssl.truststore.location=%[1]s/trust.jks
ssl.truststore.password=%[2]s
ssl.keystore.location=%[1]s/client.jks
ssl.keystore.password=%[2]s
ssl.key.password=%[2]s`, dir, secret)})

	k.suite(t)
	oauth := trusting(t, "SASL_SSL", p.authority) + "sasl.mechanism=OAUTHBEARER\n" +
		"sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;\n"
	k.accepts(t, "OAUTHBEARER", client{k.saslTLS, oauth, tokens("kafka")})
	k.accepts(t, "OIDC", client{address: k.saslTLS, properties: oidc(newProvider(t, publicAuthority), clientSecret) + trusting(t, "SASL_SSL", p.authority)})
	k.accepts(t, "unsigned token", client{address: k.saslTLS, properties: oauth +
		"enable.sasl.oauthbearer.unsecure.jwt=true\nsasl.oauthbearer.config=principal=billing scope=kafka\n"})
	refuses(t, "wrong token", client{k.saslTLS, oauth, tokens("email")}, "refused the login")
	refuses(t, "no token", client{k.saslTLS, oauth, func(context.Context) (container.OAuthToken, error) {
		return container.OAuthToken{}, errors.New("the issuer is down")
	}}, "the issuer is down")
}

func TestTheListHasEverySettingOfJava(t *testing.T) {
	classPath, err := exec.Command("../../scripts/kafka", "classpath").Output()
	expect.NoError(t, err)
	names, err := exec.Command("java", "-cp", strings.TrimSpace(string(classPath)), "testdata/Settings.java").Output()
	expect.NoError(t, err)
	expect.Text(t, names, "max.poll.records", "linger.ms")
	listed := "\n" + strings.Join(javaSettings(t), "\n")
	for _, name := range strings.Fields(string(names)) {
		if !strings.Contains(listed, "\n"+name+"=") {
			t.Errorf("testdata/java-settings.txt lacks %s", name)
		}
	}
}
