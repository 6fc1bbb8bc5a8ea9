// Package secure tests containers and producers against listeners that demand
// TLS, a client certificate or a login, configured from a Java client's
// client.properties. With the build tag realkafka it also starts an Apache
// Kafka broker of its own, which needs Java.
package secure
