package twin;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.springframework.kafka.listener.ContainerProperties;

/** Records what Spring does in each scenario, or acts as a group member for a Go test. */
public final class Main {
  static final Gson JSON = new GsonBuilder().disableHtmlEscaping().create();

  private record Recording(String springKafka, Map<String, Run.Outcome> scenarios) {}

  public static void main(String[] args) {
    int status = 0;
    try {
      if (args.length == 3 && args[0].equals("record")) {
        record(args[1], Path.of(args[2]));
      } else if (args.length == 2 && args[0].equals("member")) {
        Member.serve(args[1]);
      } else {
        System.err.println("usage: twin.Main record BROKERS SCENARIOS.json | member BROKERS");
        status = 2;
      }
    } catch (Exception e) {
      e.printStackTrace();
      status = 1;
    }
    System.exit(status); // after a failure, consumer threads may still be running
  }

  private static void record(String brokers, Path file) throws Exception {
    ExecutorService pool = Executors.newFixedThreadPool(12);
    try (Cluster cluster = new Cluster(brokers)) {
      Map<String, Future<Run.Outcome>> runs = new LinkedHashMap<>();
      for (Scenario s : JSON.fromJson(Files.readString(file), Scenario[].class)) {
        runs.put(s.name, pool.submit(() -> new Run(cluster, s).play()));
      }
      Map<String, Run.Outcome> outcomes = new LinkedHashMap<>();
      for (var run : runs.entrySet()) {
        try {
          outcomes.put(run.getKey(), run.getValue().get());
        } catch (Exception e) {
          throw new IllegalStateException("scenario " + run.getKey(), e);
        }
      }
      String spring = ContainerProperties.class.getPackage().getImplementationVersion();
      Gson pretty = JSON.newBuilder().setPrettyPrinting().create();
      System.out.println(pretty.toJson(new Recording(spring, outcomes)));
    }
  }
}
