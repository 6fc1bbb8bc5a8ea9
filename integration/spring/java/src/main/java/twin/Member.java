package twin;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;

/**
 * A Spring service that a Go test steers: one JSON command a line comes in, one JSON report a line goes
 * out. A command with a topic starts the service, and one without stops it.
 */
final class Member {
  /**
   * Of the source, retry and dead-letter topics, only those in {@code read} are consumed. With
   * {@code answer} the service replies to requests instead, and with {@code requests} it sends those and ends.
   * With {@code share} it is a member of a share group.
   */
  private record Command(
      String topic, String group, int partitions, List<Long> delays, List<String> read, Map<String, String> properties,
      RetryApp.Naming naming, boolean answer, boolean share, Requester.Requests requests) {}

  private record Delivery(String value, String topic, int attempt) {}

  static void serve(String brokers) throws Exception {
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    try (Cluster cluster = new Cluster(brokers)) {
      AutoCloseable app = null;
      for (String line; (line = in.readLine()) != null; ) {
        Command command = Main.JSON.fromJson(line, Command.class);
        if (app != null) {
          app.close();
        }
        app = command.topic() == null ? null : start(cluster, command);
        report("done", true);
      }
      if (app != null) {
        app.close();
      }
    }
  }

  private static AutoCloseable start(Cluster cluster, Command command) {
    if (command.requests() != null) {
      Requester.ask(cluster, command.topic(), command.group(), command.requests()).forEach(r -> report("reply", r));
      return null;
    }
    if (command.share()) {
      return new ShareApp(cluster, new ShareApp.Listener(command.topic(), command.group(), Member::handle));
    }
    return command.answer()
        ? new ReplyApp(cluster, new ReplyApp.Listener(command.topic(), command.group()))
        : startWithRetries(cluster, command);
  }

  private static RetryApp startWithRetries(Cluster cluster, Command command) {
    Map<String, Object> config = cluster.consumerConfig();
    if (command.properties() != null) {
      config.putAll(command.properties());
    }
    // Under the consumer protocol the broker sets the interval, and the client refuses to.
    if ("consumer".equals(config.get("group.protocol"))) {
      config.remove("heartbeat.interval.ms");
    }
    var listener = new RetryApp.Listener(command.topic(), command.group(), Member::handle, d -> report("deadLetter", d));
    var app = new RetryApp(
        cluster, new DefaultKafkaConsumerFactory<>(config), listener, command.delays(), command.naming(), command.partitions());
    report("listeners", app.containers().stream().map(c -> RetryApp.topic(c) + " " + c.getGroupId()).toList());
    app.containers().stream().filter(c -> command.read() != null && command.read().contains(RetryApp.topic(c))).forEach(c -> c.start());
    return app;
  }

  /** The value "fail N ..." fails its first N attempts. */
  private static void handle(ConsumerRecord<String, String> r) {
    int attempt = Script.attempt(r);
    report("delivery", new Delivery(r.value(), r.topic(), attempt));
    String[] words = r.value().split(" ");
    if (words[0].equals("fail") && attempt <= Integer.parseInt(words[1])) {
      throw new IllegalStateException("boom");
    }
  }

  private static void report(String kind, Object what) {
    System.out.println(Main.JSON.toJson(Map.of(kind, what)));
  }
}
