package twin;

import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.messaging.handler.annotation.SendTo;

/** An annotated listener that answers each request with "re: " and its value. */
final class ReplyApp implements AutoCloseable {
  public record Listener(String topic, String group) {
    @KafkaListener(topics = "#{__listener.topic()}", groupId = "#{__listener.group()}")
    @SendTo
    public String answer(ConsumerRecord<String, String> r) {
      return "re: " + r.value();
    }
  }

  private final AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();
  private final DefaultKafkaProducerFactory<String, String> producers;

  ReplyApp(Cluster cluster, Listener listener) {
    producers = new DefaultKafkaProducerFactory<>(cluster.producerConfig());
    var factory = new ConcurrentKafkaListenerContainerFactory<String, String>();
    factory.setConsumerFactory(new DefaultKafkaConsumerFactory<>(cluster.consumerConfig()));
    factory.setReplyTemplate(new KafkaTemplate<>(producers));
    factory.getContainerProperties().setPollTimeout(200);

    context.register(RetryApp.Annotations.class);
    context.registerBean("kafkaListenerContainerFactory", ConcurrentKafkaListenerContainerFactory.class, () -> factory);
    context.registerBean("listener", Listener.class, () -> listener);
    context.refresh();
  }

  @Override
  public void close() {
    context.close();
    producers.destroy();
  }
}
