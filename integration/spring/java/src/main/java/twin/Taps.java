package twin;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.RetriableCommitFailedException;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RebalanceInProgressException;

/** Sits between Spring and the real Kafka clients, to record calls and fix the shape of polls. */
@SuppressWarnings("unchecked")
final class Taps {
  private final Trace trace;
  private final int maxPoll;
  private final boolean traceSeeks;
  private final Queue<String> refusals;

  Taps(Trace trace, Scenario s) {
    this.trace = trace;
    this.maxPoll = s.maxPoll;
    // On a retry topic there is a seek only if the record happens to arrive before it is due.
    this.traceSeeks = s.retryDelays.isEmpty();
    this.refusals = new ConcurrentLinkedQueue<>(s.refuseCommits);
  }

  Consumer<String, String> consumer(Consumer<String, String> real) {
    return proxy(Consumer.class, (self, method, args) -> {
      switch (method.getName()) {
        case "poll":
          trace.polled();
          return fullPoll(real, (Duration) args[0]);
        case "commitSync":
          commit(real, (Map<TopicPartition, OffsetAndMetadata>) args[0]);
          return null;
        case "commitAsync":
          throw new AssertionError("no scenario commits asynchronously");
        case "seek":
          TopicPartition p = (TopicPartition) args[0];
          long offset = args[1] instanceof OffsetAndMetadata o ? o.offset() : (long) args[1];
          if (traceSeeks) {
            trace.add(p.topic(), "S(" + trace.name(p.topic(), p.partition(), offset) + ")");
          }
          return call(real, method, args);
        default:
          return call(real, method, args);
      }
    });
  }

  Producer<String, String> producer(Producer<String, String> real) {
    Map<TopicPartition, OffsetAndMetadata> offsets = new HashMap<>();
    return proxy(Producer.class, (self, method, args) -> {
      Object result = call(real, method, args);
      switch (method.getName()) {
        case "beginTransaction" -> offsets.clear();
        case "sendOffsetsToTransaction" -> offsets.putAll((Map<TopicPartition, OffsetAndMetadata>) args[0]);
        case "commitTransaction" -> trace.commit("T", offsets, false);
        case "abortTransaction" -> trace.add("abort");
        default -> { }
      }
      return result;
    });
  }

  private void commit(Consumer<String, String> real, Map<TopicPartition, OffsetAndMetadata> offsets) {
    String refusal = refusals.poll();
    if (refusal != null) {
      trace.commit("C", offsets, true);
      throw switch (refusal) {
        case "retriable" -> new RetriableCommitFailedException("scripted");
        case "rebalance" -> new RebalanceInProgressException("scripted");
        default -> throw new AssertionError("unknown refusal " + refusal);
      };
    }
    real.commitSync(offsets);
    trace.commit("C", offsets, false);
  }

  /** Returns nothing, or the first maxPoll of all records on the broker, partition by partition. */
  private ConsumerRecords<String, String> fullPoll(Consumer<String, String> real, Duration timeout) {
    List<ConsumerRecord<String, String>> all = new ArrayList<>();
    real.poll(timeout).forEach(all::add);
    if (all.isEmpty()) {
      return ConsumerRecords.empty();
    }
    try {
      Set<TopicPartition> active = new HashSet<>(real.assignment());
      active.removeAll(real.paused());
      for (var end : real.endOffsets(active).entrySet()) {
        while (real.position(end.getKey()) < end.getValue()) {
          real.poll(timeout).forEach(all::add);
        }
      }
    } catch (RuntimeException e) { // a wake-up
      putBack(real, all);
      throw e;
    }
    all.sort(Comparator.comparingInt(ConsumerRecord::partition));
    int n = Math.min(maxPoll, all.size());
    putBack(real, all.subList(n, all.size()));

    Map<TopicPartition, List<ConsumerRecord<String, String>>> poll = new LinkedHashMap<>();
    Map<TopicPartition, OffsetAndMetadata> next = new HashMap<>();
    for (var r : all.subList(0, n)) {
      TopicPartition p = new TopicPartition(r.topic(), r.partition());
      poll.computeIfAbsent(p, k -> new ArrayList<>()).add(r);
      next.put(p, new OffsetAndMetadata(r.offset() + 1));
    }
    return new ConsumerRecords<>(poll, next);
  }

  private static void putBack(Consumer<String, String> real, List<ConsumerRecord<String, String>> records) {
    Map<TopicPartition, Long> first = new HashMap<>();
    records.forEach(r -> first.putIfAbsent(new TopicPartition(r.topic(), r.partition()), r.offset()));
    first.forEach((p, offset) -> real.seek(p, offset.longValue()));
  }

  private static <T> T proxy(Class<T> type, InvocationHandler handler) {
    return type.cast(Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, handler));
  }

  private static Object call(Object target, Method method, Object[] args) throws Throwable {
    try {
      return method.invoke(target, args);
    } catch (InvocationTargetException e) {
      throw e.getCause();
    }
  }
}
