package twin;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BooleanSupplier;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The broker, for setting a scenario up and reading what it left. */
final class Cluster implements AutoCloseable {
  final String brokers;
  final Admin admin;
  final KafkaProducer<String, String> producer;

  Cluster(String brokers) {
    this.brokers = brokers;
    admin = Admin.create(Map.of("bootstrap.servers", brokers));
    producer = new KafkaProducer<>(producerConfig());
  }

  Map<String, Object> producerConfig() {
    return new HashMap<>(Map.of(
        "bootstrap.servers", brokers,
        "key.serializer", StringSerializer.class,
        "value.serializer", StringSerializer.class));
  }

  Map<String, Object> consumerConfig() {
    return new HashMap<>(Map.of(
        "bootstrap.servers", brokers,
        "key.deserializer", StringDeserializer.class,
        "value.deserializer", StringDeserializer.class,
        "auto.offset.reset", "earliest",
        "allow.auto.create.topics", false,
        "heartbeat.interval.ms", 500,
        "fetch.max.wait.ms", 100));
  }

  void create(String topic, int partitions) throws Exception {
    // The records carry a fixed, old timestamp, which retention would otherwise act on.
    NewTopic t = new NewTopic(topic, partitions, (short) 1).configs(Map.of("retention.ms", "-1"));
    admin.createTopics(List.of(t)).all().get();
  }

  List<String> topics(String prefix) throws Exception {
    return admin.listTopics().names().get().stream().filter(t -> t.startsWith(prefix)).sorted().toList();
  }

  List<ConsumerRecord<String, String>> read(String topic) {
    Map<String, Object> config = consumerConfig();
    config.put("isolation.level", "read_committed");
    List<ConsumerRecord<String, String>> all = new ArrayList<>();
    try (var consumer = new KafkaConsumer<String, String>(config)) {
      for (var info : consumer.partitionsFor(topic)) {
        TopicPartition p = new TopicPartition(topic, info.partition());
        consumer.assign(List.of(p));
        long end = consumer.endOffsets(List.of(p)).get(p);
        while (consumer.position(p) < end) {
          consumer.poll(Duration.ofMillis(100)).forEach(all::add);
        }
      }
    }
    return all;
  }

  static void await(String what, BooleanSupplier done) {
    long deadline = System.nanoTime() + Duration.ofMinutes(2).toNanos();
    while (!done.getAsBoolean()) {
      if (System.nanoTime() > deadline) {
        throw new IllegalStateException("gave up waiting for " + what);
      }
      Script.sleep(50);
    }
  }

  @Override
  public void close() {
    producer.close();
    admin.close();
  }
}
