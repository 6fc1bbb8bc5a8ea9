// Package million runs the main job at full size on real Kafka, with Kafka's own
// tools at both ends. Its test needs the build tag realkafka, Java, and a cluster
// in HARKEN_TEST_BROKERS. HARKEN_TEST_RECORDS sets another count than 1,000,000.
package million
