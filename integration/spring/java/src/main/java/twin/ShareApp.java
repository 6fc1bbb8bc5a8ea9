package twin;

import java.util.Map;
import java.util.function.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ShareKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultShareConsumerFactory;

/** An annotated listener in a share group, with Spring's defaults. */
final class ShareApp implements AutoCloseable {
  public record Listener(String topic, String group, Consumer<ConsumerRecord<String, String>> handler) {
    @KafkaListener(topics = "#{__listener.topic()}", groupId = "#{__listener.group()}", containerFactory = "shareFactory")
    public void listen(ConsumerRecord<String, String> r) {
      handler.accept(r);
    }
  }

  private final AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();

  ShareApp(Cluster cluster, Listener listener) {
    Map<String, Object> config = cluster.consumerConfig();
    // A share group has these on the broker, and the client refuses them.
    config.remove("auto.offset.reset");
    config.remove("heartbeat.interval.ms");
    var factory = new ShareKafkaListenerContainerFactory<String, String>(new DefaultShareConsumerFactory<>(config));

    context.register(RetryApp.Annotations.class);
    context.registerBean("shareFactory", ShareKafkaListenerContainerFactory.class, () -> factory);
    context.registerBean("listener", Listener.class, () -> listener);
    context.refresh();
  }

  @Override
  public void close() {
    context.close();
  }
}
