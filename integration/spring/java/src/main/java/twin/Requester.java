package twin;

import java.time.Duration;
import java.util.List;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.requestreply.ReplyingKafkaTemplate;
import org.springframework.kafka.support.TopicPartitionOffset;

/** Sends requests with a ReplyingKafkaTemplate. */
final class Requester {
  /** Without a partition the template subscribes to the whole reply topic. Each value is also its request's key. */
  record Requests(String replyTopic, Integer replyPartition, boolean textIds, List<String> values) {}

  record Reply(String key, String value, int partition) {}

  /** Sends all the requests at once, and returns the reply that the template matched to each. */
  static List<Reply> ask(Cluster cluster, String topic, String group, Requests requests) {
    var properties = requests.replyPartition() == null
        ? new ContainerProperties(requests.replyTopic())
        : new ContainerProperties(new TopicPartitionOffset(requests.replyTopic(), requests.replyPartition()));
    properties.setGroupId(group);
    properties.setPollTimeout(200);
    var producers = new DefaultKafkaProducerFactory<String, String>(cluster.producerConfig());
    var consumers = new DefaultKafkaConsumerFactory<String, String>(cluster.consumerConfig());
    var template = new ReplyingKafkaTemplate<>(producers, new KafkaMessageListenerContainer<>(consumers, properties));
    template.setBinaryCorrelation(!requests.textIds());
    template.setDefaultReplyTimeout(Duration.ofMinutes(1));
    template.start();
    try {
      var futures = requests.values().stream().map(v -> template.sendAndReceive(new ProducerRecord<>(topic, v, v))).toList();
      return futures.stream().map(f -> f.join()).map(r -> new Reply(r.key(), r.value(), r.partition())).toList();
    } finally {
      template.stop();
      producers.destroy();
    }
  }
}
