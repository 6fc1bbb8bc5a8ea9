import org.apache.kafka.clients.admin.AdminClientConfig;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.producer.ProducerConfig;

/** Prints the name of every setting of Kafka's Java clients. */
public class Settings {
    public static void main(String[] args) {
        ConsumerConfig.configNames().forEach(System.out::println);
        ProducerConfig.configNames().forEach(System.out::println);
        AdminClientConfig.configNames().forEach(System.out::println);
    }
}
