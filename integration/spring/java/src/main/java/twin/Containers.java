package twin;

import java.util.concurrent.atomic.AtomicInteger;
import org.springframework.kafka.core.ConsumerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.AcknowledgingMessageListener;
import org.springframework.kafka.listener.BatchAcknowledgingMessageListener;
import org.springframework.kafka.listener.CommonContainerStoppingErrorHandler;
import org.springframework.kafka.listener.ConsumerRecordRecoverer;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.DeadLetterPublishingRecoverer;
import org.springframework.kafka.listener.DefaultAfterRollbackProcessor;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.transaction.KafkaTransactionManager;
import org.springframework.util.backoff.FixedBackOff;

/** Turns a scenario's settings into a Spring container. */
final class Containers {
  static KafkaMessageListenerContainer<String, String> build(
      Scenario s, ContainerProperties p, ConsumerFactory<String, String> consumers,
      KafkaTemplate<String, String> template, Script script, Trace trace) {
    p.setPollTimeout(200);
    p.setAckMode(ContainerProperties.AckMode.valueOf(s.ackMode));
    if (s.ackCount > 0) {
      p.setAckCount(s.ackCount);
    }
    if (s.ackTime > 0) {
      p.setAckTime(s.ackTime);
    }
    p.setAsyncAcks(s.asyncAcks);
    p.setStopImmediate(s.spring.stopImmediate);
    p.setPauseImmediate(s.spring.pauseImmediate);
    p.setSubBatchPerPartition(s.spring.subBatchPerPartition);
    p.setDeliveryAttemptHeader(true);
    if (s.transactions) {
      p.setKafkaAwareTransactionManager(new KafkaTransactionManager<>(template.getProducerFactory()));
    }
    p.setMessageListener(s.batch
        ? (BatchAcknowledgingMessageListener<String, String>) script::onBatch
        : (AcknowledgingMessageListener<String, String>) script::onRecord);

    var container = new KafkaMessageListenerContainer<>(consumers, p);
    if (s.spring.intercept) {
      container.setRecordInterceptor((record, consumer) -> null);
    }
    var backOff = new FixedBackOff(s.backOff, s.attempts - 1);
    if (s.recoverer.equals("default")) {
      return container;
    } else if (s.recoverer.equals("stop")) {
      container.setCommonErrorHandler(new CommonContainerStoppingErrorHandler());
    } else if (s.spring.afterRollback) {
      var processor = new DefaultAfterRollbackProcessor<String, String>(
          recoverer(s, template, trace), backOff, template, s.spring.commitRecovered);
      processor.setResetStateOnRecoveryFailure(s.spring.resetStateOnRecoveryFailure);
      container.setAfterRollbackProcessor(processor);
    } else {
      var handler = new DefaultErrorHandler(recoverer(s, template, trace), backOff);
      handler.setSeekAfterError(s.spring.seekAfterError);
      handler.setCommitRecovered(s.spring.commitRecovered);
      handler.setResetStateOnRecoveryFailure(s.spring.resetStateOnRecoveryFailure);
      if (s.spring.resetStateOnExceptionChange != null) {
        handler.setResetStateOnExceptionChange(s.spring.resetStateOnExceptionChange);
      }
      container.setCommonErrorHandler(handler);
    }
    return container;
  }

  private static ConsumerRecordRecoverer recoverer(Scenario s, KafkaTemplate<String, String> template, Trace trace) {
    var calls = new AtomicInteger();
    var deadLetters = new DeadLetterPublishingRecoverer(template);
    return (record, exception) -> {
      boolean fails = calls.incrementAndGet() <= s.recovererFails;
      trace.add("recover(" + trace.name(record) + ")" + (fails ? "!" : ""));
      if (fails) {
        throw new IllegalStateException("the recoverer is down");
      }
      if (s.recoverer.equals("deadLetter")) {
        deadLetters.accept(record, exception);
      }
    };
  }
}
