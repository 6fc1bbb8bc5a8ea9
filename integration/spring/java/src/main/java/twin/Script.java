package twin;

import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.header.Header;
import org.springframework.kafka.listener.BatchListenerFailedException;
import org.springframework.kafka.listener.MessageListenerContainer;
import org.springframework.kafka.retrytopic.RetryTopicHeaders;
import org.springframework.kafka.support.Acknowledgment;
import org.springframework.kafka.support.KafkaHeaders;

/** The listener: it does what the scenario's script says. */
final class Script {
  private final Scenario scenario;
  private final Trace trace;
  private final Map<Scenario.Rule, Integer> used = new IdentityHashMap<>();
  private final Map<String, Acknowledgment> acks = new ConcurrentHashMap<>();
  volatile MessageListenerContainer container;

  Script(Scenario scenario, Trace trace) {
    this.scenario = scenario;
    this.trace = trace;
  }

  void onRecord(ConsumerRecord<String, String> r, Acknowledgment ack) {
    String name = trace.name(r);
    if (ack != null) {
      acks.put(name, ack);
    }
    Header due = r.headers().lastHeader(RetryTopicHeaders.DEFAULT_HEADER_BACKOFF_TIMESTAMP);
    if (due != null && System.currentTimeMillis() < new BigInteger(due.value()).longValue()) {
      trace.add(r.topic(), "early");
    }
    int attempt = attempt(r);
    deliver(r.topic(), attempt > 1 ? name + "#" + attempt : name, List.of(name), ack);
  }

  void onBatch(List<ConsumerRecord<String, String>> rs, Acknowledgment ack) {
    List<String> names = rs.stream().map(trace::name).toList();
    deliver(rs.get(0).topic(), "[" + String.join(",", names) + "]", names, ack);
  }

  /** Spring counts deliveries in place in one header, and across retry topics in another. */
  static int attempt(ConsumerRecord<?, ?> r) {
    Header h = r.headers().lastHeader(RetryTopicHeaders.DEFAULT_HEADER_ATTEMPTS);
    h = h != null ? h : r.headers().lastHeader(KafkaHeaders.DELIVERY_ATTEMPT);
    return h == null ? 1 : ByteBuffer.wrap(h.value()).getInt();
  }

  private void deliver(String topic, String event, List<String> names, Acknowledgment ack) {
    List<String> steps = stepsFor(names);
    boolean fails = steps.stream().anyMatch(s -> s.startsWith("fail") || s.equals("fatal"));
    trace.add(topic, fails ? event + "!" : event);
    steps.forEach(s -> perform(s, names, ack));
  }

  private synchronized List<String> stepsFor(List<String> names) {
    for (Scenario.Rule rule : scenario.script) {
      boolean applies = rule.on.equals("*") || names.contains(rule.on);
      if (applies && (rule.times == 0 || used.merge(rule, 1, Integer::sum) <= rule.times)) {
        return rule.steps;
      }
    }
    return List.of();
  }

  /** Performs one step, in a delivery of the named records or, with none, outside the listener. */
  void perform(String step, List<String> names, Acknowledgment ack) {
    String[] words = step.split(" ");
    String arg = words.length > 1 ? words[1] : null;
    switch (words[0]) {
      case "ack" -> {
        if (arg == null) {
          ack.acknowledge();
        } else if (scenario.batch) {
          ack.acknowledge(names.indexOf(arg));
        } else {
          acks.get(arg).acknowledge();
        }
      }
      case "nack" -> {
        if (scenario.batch) {
          ack.nack(names.indexOf(arg), Duration.ofMillis(scenario.backOff));
        } else {
          ack.nack(Duration.ofMillis(scenario.backOff));
        }
      }
      case "fail" -> throw arg == null
          ? new IllegalStateException("boom")
          : new BatchListenerFailedException("boom", names.indexOf(arg));
      case "fail-otherwise" -> throw new ArithmeticException("bang");
      case "fatal" -> throw new ClassCastException("boom");
      case "sleep" -> sleep(Long.parseLong(arg));
      case "pause" -> container.pause();
      case "resume" -> container.resume();
      case "stop" -> container.stop(() -> { });
      default -> throw new AssertionError("unknown step " + step);
    }
  }

  static void sleep(long millis) {
    try {
      Thread.sleep(millis);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new AssertionError(e);
    }
  }
}
