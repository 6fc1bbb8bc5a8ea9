package bench;

import com.sun.management.OperatingSystemMXBean;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.clients.consumer.ConsumerInterceptor;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.listener.MessageListener;

/** Usage: Peer BROKERS TOPIC GROUP RECORDS. Prints what the Go peers print: see result in job.go. */
public final class Peer {
    static final int WARM_UP_PASSES = 3;
    private static final OperatingSystemMXBean OS = (OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();

    /** One reading of the whole topic. Until done opens, one thread at a time touches it. */
    static final class Pass implements MessageListener<byte[], byte[]> {
        final long records;
        final CountDownLatch done = new CountDownLatch(1);
        final long cpuBefore = OS.getProcessCpuTime();
        final long readBefore = bytesRead();
        long handled, checksum, commits, first, nanos, cpu, fetched;

        Pass(long records) {
            this.records = records;
        }

        @Override
        public void onMessage(ConsumerRecord<byte[], byte[]> r) {
            if (handled++ == 0) first = System.nanoTime();
            long id = ((long) r.partition() << 32) + r.offset() + 1;
            checksum += id * id;
        }

        void committed() {
            commits++;
            if (handled >= records) finish();
        }

        void finish() {
            if (done.getCount() > 0) {
                nanos = System.nanoTime() - first;
                cpu = OS.getProcessCpuTime() - cpuBefore;
                fetched = bytesRead() - readBefore;
                done.countDown();
            }
        }

        void print() {
            System.out.println("{\"handled\":" + handled + ",\"checksum\":" + Long.toUnsignedString(checksum)
                    + ",\"commits\":" + commits + ",\"elapsed\":" + nanos + ",\"cpu\":" + cpu
                    + ",\"peakRSS\":" + 1024 * procNumber("status", "VmHWM:") + ",\"fetched\":" + fetched + "}");
        }
    }

    /** Sees each commit once the broker has answered it. */
    public static final class Commits implements ConsumerInterceptor<byte[], byte[]> {
        private Pass pass;

        @Override
        public void configure(Map<String, ?> config) {
            pass = (Pass) config.get("bench.pass");
        }

        @Override
        public ConsumerRecords<byte[], byte[]> onConsume(ConsumerRecords<byte[], byte[]> records) {
            return records;
        }

        @Override
        public void onCommit(Map<TopicPartition, OffsetAndMetadata> offsets) {
            pass.committed();
        }

        @Override
        public void close() {}
    }

    public static void main(String[] args) throws Exception {
        long records = Long.parseLong(args[3]);
        for (int i = 0; i < WARM_UP_PASSES; i++) read(args[0], args[1], args[2] + "-warm-" + i, records);
        read(args[0], args[1], args[2], records).print();
    }

    private static Pass read(String brokers, String topic, String group, long records) throws InterruptedException {
        Pass pass = new Pass(records);
        Map<String, Object> config = new HashMap<>();
        config.put("bootstrap.servers", brokers);
        config.put("group.id", group);
        config.put("auto.offset.reset", "earliest");
        config.put("enable.auto.commit", false);
        config.put("max.poll.records", 500);
        config.put("fetch.max.wait.ms", 100);
        config.put("check.crcs", true);
        config.put("receive.buffer.bytes", -1); // the kernel's choice, as for the other peers
        config.put("interceptor.classes", Commits.class.getName());
        config.put("bench.pass", pass);

        ContainerProperties properties = new ContainerProperties(topic);
        properties.setAckMode(ContainerProperties.AckMode.BATCH);
        properties.setMicrometerEnabled(false);
        properties.setMessageListener(pass);
        var container = new KafkaMessageListenerContainer<>(
                new DefaultKafkaConsumerFactory<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer()), properties);
        container.start();
        pass.done.await();
        container.stop();
        return pass;
    }

    /** Java reads sockets with read(2). After the first pass it reads little else. */
    private static long bytesRead() {
        return procNumber("io", "rchar:");
    }

    /** The number after a label in a file of /proc/self, or 0 if there is none. */
    private static long procNumber(String file, String label) {
        Path path = Path.of("/proc/self", file);
        if (!Files.exists(path)) return 0;
        try {
            for (String line : Files.readAllLines(path)) {
                if (line.startsWith(label)) return Long.parseLong(line.replaceAll("\\D", ""));
            }
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        return 0;
    }
}
