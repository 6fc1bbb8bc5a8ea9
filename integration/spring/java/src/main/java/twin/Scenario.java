package twin;

import java.util.List;
import java.util.Map;

/** One entry of scenarios.json. The fields are described in scenario_test.go. */
final class Scenario {
  String name;
  List<Integer> records = List.of();
  Map<String, Long> committed = Map.of();
  Map<String, Long> waiting = Map.of();
  int maxPoll = 500;
  String reset = "earliest";
  boolean batch;
  String ackMode = "BATCH";
  int ackCount;
  long ackTime;
  boolean asyncAcks;
  boolean transactions;
  int attempts = 10;
  long backOff;
  String recoverer = "";
  int recovererFails;
  List<Long> retryDelays = List.of();
  List<String> refuseCommits = List.of();
  List<Rule> script = List.of();
  List<String> then = List.of();
  Options spring = new Options();

  static final class Rule {
    String on;
    int times;
    List<String> steps;
  }

  /** Settings that Harken does not have. The defaults are Spring's. */
  static final class Options {
    boolean seekAfterError = true;
    boolean resetStateOnRecoveryFailure = true;
    Boolean resetStateOnExceptionChange;
    boolean commitRecovered;
    boolean stopImmediate;
    boolean pauseImmediate;
    boolean subBatchPerPartition;
    boolean afterRollback;
    boolean intercept;
  }
}
