package twin;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;

/** The events of one scenario, in the notation of docs/spring.md. Any thread may add to it. */
final class Trace {
  private record Event(String topic, String text) {}

  private final String source;
  private final List<Event> events = new ArrayList<>();
  private long lastEvent = System.nanoTime();
  private int pollsSince;

  Trace(String source) {
    this.source = source;
  }

  synchronized void add(String topic, String text) {
    events.add(new Event(topic, text));
    touch();
  }

  void add(String text) {
    add(source, text);
  }

  synchronized void touch() {
    lastEvent = System.nanoTime();
    pollsSince = 0;
  }

  synchronized void polled() {
    pollsSince++;
  }

  /** Whether nothing has happened for longer than any scenario waits, and not for lack of CPU. */
  synchronized boolean quiet(boolean polling) {
    return System.nanoTime() - lastEvent > 5_000_000_000L && (!polling || pollsSince >= 10);
  }

  /** Each topic has a consumer of its own, so events are ordered only within a topic. */
  synchronized String text() {
    return events.stream()
        .sorted(Comparator.comparing(Event::topic))
        .map(Event::text)
        .collect(Collectors.joining(" "));
  }

  String name(String topic, int partition, long offset) {
    String prefix = topic.equals(source) ? "" : topic.substring(source.length() + 1) + ":";
    return prefix + (char) ('A' + partition) + offset;
  }

  String name(ConsumerRecord<?, ?> r) {
    return name(r.topic(), r.partition(), r.offset());
  }

  void commit(String kind, Map<TopicPartition, OffsetAndMetadata> offsets, boolean failed) {
    String list = offsets.entrySet().stream()
        .map(e -> name(e.getKey().topic(), e.getKey().partition(), e.getValue().offset()))
        .sorted()
        .collect(Collectors.joining(","));
    // The Java client sends no request for an empty map.
    offsets.keySet().stream().findAny()
        .ifPresent(p -> add(p.topic(), kind + "{" + list + "}" + (failed ? "!" : "")));
  }
}
