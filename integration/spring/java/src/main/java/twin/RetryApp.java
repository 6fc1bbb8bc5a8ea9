package twin;

import java.util.Collection;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Configuration;
import org.springframework.kafka.annotation.DltHandler;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.config.KafkaListenerEndpointRegistry;
import org.springframework.kafka.core.ConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaAdmin;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.MessageListenerContainer;
import org.springframework.kafka.retrytopic.RetryTopicConfiguration;
import org.springframework.kafka.retrytopic.RetryTopicConfigurationBuilder;
import org.springframework.kafka.retrytopic.SameIntervalTopicReuseStrategy;
import org.springframework.kafka.retrytopic.TopicSuffixingStrategy;
import org.springframework.kafka.support.KafkaHeaders;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;
import org.springframework.util.backoff.BackOffExecution;

/** An annotated listener with retry topics. Spring names the topics and groups; no container is started. */
final class RetryApp implements AutoCloseable {
  /** A dead letter's headers, as Spring's own conversions give them to a listener. */
  record DeadLetter(String value, String topic, int partition, long offset, String group, String message, int attempt) {}

  /** An empty suffix is Spring's own. */
  record Naming(String suffix, boolean byIndex, boolean unshared) {
    static final Naming DEFAULT = new Naming("", false, false);
  }

  @Configuration(proxyBeanMethods = false)
  @EnableKafka
  static class Annotations {}

  public record Listener(
      String topic, String group, Consumer<ConsumerRecord<String, String>> records, Consumer<DeadLetter> letters) {

    @KafkaListener(topics = "#{__listener.topic()}", groupId = "#{__listener.group()}")
    public void listen(ConsumerRecord<String, String> r) {
      records.accept(r);
    }

    @DltHandler
    public void dead(
        ConsumerRecord<String, String> r,
        @Header(KafkaHeaders.ORIGINAL_TOPIC) String topic,
        @Header(KafkaHeaders.ORIGINAL_PARTITION) int partition,
        @Header(KafkaHeaders.ORIGINAL_OFFSET) long offset,
        @Header(KafkaHeaders.DLT_ORIGINAL_CONSUMER_GROUP) String group,
        @Header(KafkaHeaders.EXCEPTION_MESSAGE) String message) {
      letters.accept(new DeadLetter(r.value(), topic, partition, offset, group, message, Script.attempt(r)));
    }
  }

  private final AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();
  private final DefaultKafkaProducerFactory<String, String> producers;

  /** With no partitions it creates no topic. */
  RetryApp(
      Cluster cluster, ConsumerFactory<String, String> consumers, Listener listener, List<Long> delays, Naming naming, int partitions) {
    producers = new DefaultKafkaProducerFactory<>(cluster.producerConfig());
    var factory = new ConcurrentKafkaListenerContainerFactory<String, String>();
    factory.setConsumerFactory(consumers);
    factory.setAutoStartup(false);
    factory.getContainerProperties().setPollTimeout(200);
    RetryTopicConfiguration retries = RetryTopicConfigurationBuilder.newInstance()
        .maxAttempts(delays.size() + 1)
        .customBackoff(() -> {
          Iterator<Long> next = delays.iterator();
          return () -> next.hasNext() ? next.next() : BackOffExecution.STOP;
        })
        .retryTopicSuffix(naming.suffix())
        .setTopicSuffixingStrategy(naming.byIndex()
            ? TopicSuffixingStrategy.SUFFIX_WITH_INDEX_VALUE : TopicSuffixingStrategy.SUFFIX_WITH_DELAY_VALUE)
        .sameIntervalTopicReuseStrategy(naming.unshared()
            ? SameIntervalTopicReuseStrategy.MULTIPLE_TOPICS : SameIntervalTopicReuseStrategy.SINGLE_TOPIC)
        .autoCreateTopics(partitions > 0, partitions, (short) 1)
        .dltHandlerMethod("listener", "dead")
        .doNotRetryOnDltFailure()
        .create(new KafkaTemplate<>(producers));

    context.register(Annotations.class);
    context.registerBean(KafkaAdmin.class, () -> new KafkaAdmin(Map.of("bootstrap.servers", cluster.brokers)));
    context.registerBean(ThreadPoolTaskScheduler.class, ThreadPoolTaskScheduler::new);
    context.registerBean("kafkaListenerContainerFactory", ConcurrentKafkaListenerContainerFactory.class, () -> factory);
    context.registerBean(RetryTopicConfiguration.class, () -> retries);
    context.registerBean("listener", Listener.class, () -> listener);
    context.refresh();
  }

  Collection<MessageListenerContainer> containers() {
    return context.getBean(KafkaListenerEndpointRegistry.class).getListenerContainers();
  }

  static String topic(MessageListenerContainer c) {
    return c.getContainerProperties().getTopics()[0];
  }

  @Override
  public void close() {
    containers().forEach(MessageListenerContainer::stop);
    context.close();
    producers.destroy();
  }
}
