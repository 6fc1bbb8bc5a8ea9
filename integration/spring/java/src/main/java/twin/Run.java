package twin;

import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashSet;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.UUID;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.ConsumerAwareRebalanceListener;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.listener.MessageListener;
import org.springframework.kafka.listener.MessageListenerContainer;
import org.springframework.kafka.retrytopic.RetryTopicHeaders;
import org.springframework.kafka.support.KafkaHeaders;

/** Plays one scenario on topics and groups of its own, which the outcome calls "t" and "g". */
final class Run {
  /** The trace, the group that read each retry topic, and the records of every topic but the source. */
  record Outcome(String trace, Map<String, String> groups, Map<String, List<List<String>>> written) {}

  private static final long TIMESTAMP = 1_700_000_000_000L;

  private final Cluster cluster;
  private final Scenario s;
  private final String id = newId();
  private final String topic = "topic-" + id;
  private final String group = "group-" + id;
  private final Trace trace = new Trace(topic);
  private final Script script;
  private final Taps taps;
  private final Map<String, String> groups = new TreeMap<>();
  private volatile boolean rebalancing;

  Run(Cluster cluster, Scenario s) {
    this.cluster = cluster;
    this.s = s;
    script = new Script(s, trace);
    taps = new Taps(trace, s);
  }

  /**
   * Returns an id whose topic's partitions come out of a HashMap in the order A, B, C. The Java client
   * orders a poll that way, and Spring counts on getting the same order when it keeps part of a batch.
   */
  private static String newId() {
    while (true) {
      String id = UUID.randomUUID().toString();
      var partitions = IntStream.range(0, 3).mapToObj(p -> new TopicPartition("topic-" + id, p)).toList();
      if (List.copyOf(new HashSet<>(partitions)).equals(partitions)) {
        return id;
      }
    }
  }

  Outcome play() throws Exception {
    fillSource();
    Map<String, Object> config = cluster.consumerConfig();
    config.put("auto.offset.reset", s.reset);
    config.remove("auto.offset.reset", "default");
    var consumers = new DefaultKafkaConsumerFactory<String, String>(config);
    consumers.addPostProcessor(taps::consumer);
    if (s.retryDelays.isEmpty()) {
      playPlain(consumers);
    } else {
      playWithRetryTopics(consumers);
    }

    Map<String, List<List<String>>> written = new TreeMap<>();
    if (s.waiting.isEmpty()) {
      for (String t : cluster.topics(topic + "-")) {
        written.put(anonymous(t), cluster.read(t).stream().map(this::describe).toList());
      }
    }
    cluster.admin.deleteTopics(cluster.topics(topic)).all().get();
    return new Outcome(trace.text(), groups.isEmpty() ? null : groups, written.isEmpty() ? null : written);
  }

  private void fillSource() throws Exception {
    cluster.create(topic, s.records.size());
    for (int p = 0; p < s.records.size(); p++) {
      for (int i = 0; i < s.records.get(p); i++) {
        var r = new ProducerRecord<>(topic, p, TIMESTAMP, "key", "value");
        r.headers().add("tenant", "north".getBytes(StandardCharsets.UTF_8));
        cluster.producer.send(r).get();
      }
    }
    for (var c : s.committed.entrySet()) {
      var offset = Map.of(new TopicPartition(topic, c.getKey().charAt(0) - 'A'), new OffsetAndMetadata(c.getValue()));
      cluster.admin.alterConsumerGroupOffsets(group, offset).all().get();
    }
  }

  private void playPlain(DefaultKafkaConsumerFactory<String, String> consumers) throws Exception {
    if (s.recoverer.equals("deadLetter")) {
      cluster.create(topic + "-dlt", s.records.size());
    }
    var producers = new DefaultKafkaProducerFactory<String, String>(cluster.producerConfig());
    producers.addPostProcessor(taps::producer);
    if (s.transactions) {
      producers.setTransactionIdPrefix(id);
    }
    var properties = new ContainerProperties(topic);
    properties.setGroupId(group);
    properties.setConsumerRebalanceListener(new ConsumerAwareRebalanceListener() {
      @Override
      public void onPartitionsRevokedBeforeCommit(Consumer<?, ?> consumer, Collection<TopicPartition> ps) {
        if (rebalancing) {
          trace.add("revoked");
        }
      }
    });
    var container = Containers.build(s, properties, consumers, new KafkaTemplate<>(producers), script, trace);
    script.container = container;
    start(List.of(container));
    settle(container);
    List<MessageListenerContainer> running = new ArrayList<>(List.of(container));
    for (String step : s.then) {
      trace.add("(" + step.replace(' ', ':') + ")");
      if (step.equals("rebalance")) {
        rebalancing = true;
        running.add(joinBystander());
      } else {
        script.perform(step, List.of(), null);
      }
      settle(container);
    }
    rebalancing = false;
    trace.add(container.isInExpectedState() ? "(end)" : "gave-up (end)");
    running.forEach(MessageListenerContainer::stop);
    producers.destroy();
  }

  private void playWithRetryTopics(DefaultKafkaConsumerFactory<String, String> consumers) throws Exception {
    var listener = new RetryApp.Listener(topic, group, r -> script.onRecord(r, null), letter -> { });
    try (var app = new RetryApp(cluster, consumers, listener, s.retryDelays, RetryApp.Naming.DEFAULT, s.records.size())) {
      var containers = app.containers().stream().filter(c -> !RetryApp.topic(c).endsWith("-dlt")).toList();
      containers.forEach(c -> groups.put(anonymous(RetryApp.topic(c)), anonymous(c.getGroupId())));
      start(containers);
      fillRetryTopic();
      settle(containers.get(0));
      trace.add("~", "(end)"); // sorts after every topic
    }
  }

  private void fillRetryTopic() throws Exception {
    for (var w : new TreeMap<>(s.waiting).entrySet()) {
      var r = new ProducerRecord<>(topic + "-retry", w.getKey().charAt(0) - 'A', "key", "value");
      byte[] due = BigInteger.valueOf(System.currentTimeMillis() + w.getValue()).toByteArray();
      r.headers().add(RetryTopicHeaders.DEFAULT_HEADER_ATTEMPTS, ByteBuffer.allocate(4).putInt(2).array());
      r.headers().add(RetryTopicHeaders.DEFAULT_HEADER_BACKOFF_TIMESTAMP, due);
      cluster.producer.send(r).get();
    }
    trace.touch();
  }

  /** Adds a member that reads another topic, so that the group rebalances and nothing moves. */
  private MessageListenerContainer joinBystander() throws Exception {
    cluster.create(topic + ".other", 1);
    var properties = new ContainerProperties(topic + ".other");
    properties.setGroupId(group);
    properties.setMessageListener((MessageListener<String, String>) r -> { });
    var container = new KafkaMessageListenerContainer<>(
        new DefaultKafkaConsumerFactory<String, String>(cluster.consumerConfig()), properties);
    start(List.of(container));
    return container;
  }

  private void start(List<? extends MessageListenerContainer> containers) {
    containers.forEach(MessageListenerContainer::start);
    for (var c : containers) {
      Cluster.await("an assignment", () -> {
        var assigned = c.getAssignedPartitions();
        return !c.isRunning() || assigned != null && !assigned.isEmpty();
      });
    }
    trace.touch();
  }

  private void settle(MessageListenerContainer container) {
    Cluster.await("the scenario to settle", () -> trace.quiet(container.isRunning()));
  }

  /** One line for the record, and one for each header: text as it is, other bytes in hex. */
  private List<String> describe(ConsumerRecord<String, String> r) {
    List<String> lines = new ArrayList<>();
    lines.add("partition %d, key %s, value %s, %s timestamp"
        .formatted(r.partition(), r.key(), r.value(), r.timestamp() == TIMESTAMP ? "original" : "new"));
    for (Header h : r.headers()) {
      if (h.key().equals(KafkaHeaders.DELIVERY_ATTEMPT)) {
        continue; // off by default; switched on only to number the deliveries of the trace
      }
      String text = new String(h.value(), StandardCharsets.ISO_8859_1);
      boolean printable = text.chars().allMatch(c -> c >= ' ' && c <= '~');
      String value = printable ? anonymous(text) : "0x" + HexFormat.of().formatHex(h.value());
      if (h.key().equals(RetryTopicHeaders.DEFAULT_HEADER_BACKOFF_TIMESTAMP)) {
        long age = System.currentTimeMillis() - new BigInteger(h.value()).longValue();
        value = Math.abs(age) < 600_000 ? "<now, in " + h.value().length + " bytes>" : value;
      } else if (h.key().endsWith("-stacktrace")) {
        value = "<stack trace>";
      }
      lines.add(h.key() + ": " + value);
    }
    return lines;
  }

  private String anonymous(String text) {
    return text.replace(topic, "t").replace(group, "g");
  }
}
