package bench;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.TopicIdPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.errors.GroupIdNotFoundException;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.springframework.kafka.core.DefaultShareConsumerFactory;
import org.springframework.kafka.listener.AcknowledgingShareConsumerAwareMessageListener;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.ShareKafkaMessageListenerContainer;

/**
 * Usage: SharePeer BROKERS TOPIC GROUP RECORDS SLEEP_NANOS MEMBERS WORKERS. Is to a share group what Peer is to a
 * consumer group.
 *
 * <p>A member calls its listener with one record at a time, and by default a broker allows a group 200 members. So
 * the members hand their records to one pool of WORKERS threads, which acknowledge them.
 */
public final class SharePeer {
    /** How many records of a partition the broker locks at once, by default. The members divide them. */
    private static final int RECORD_LOCKS = 2_000;

    private record Job(String brokers, String topic, long records, long sleepNanos, int members, int workers) {}

    /** One reading of the whole topic, by a new group. */
    private static final class Reading {
        final Job job;
        final Peer.Pass pass;
        final CountDownLatch joined = new CountDownLatch(1);
        long accepted;

        Reading(Job job) {
            this.job = job;
            pass = new Peer.Pass(job.records());
        }

        void handle(ConsumerRecord<byte[], byte[]> r) {
            try {
                joined.await(); // so that the clock does not run while members join
            } catch (InterruptedException e) {
                throw new IllegalStateException(e);
            }
            synchronized (this) {
                pass.onMessage(r);
            }
            LockSupport.parkNanos(job.sleepNanos()); // Java 17 rounds Thread.sleep to milliseconds
        }

        synchronized void confirmed(Map<TopicIdPartition, Set<Long>> offsets, Exception error) {
            if (error != null) {
                error.printStackTrace();
                Runtime.getRuntime().halt(1);
            }
            offsets.values().forEach(set -> accepted += set.size());
            if (accepted >= job.records()) pass.finish();
        }
    }

    public static void main(String[] args) throws Exception {
        Job job = new Job(args[0], args[1], Long.parseLong(args[3]), Long.parseLong(args[4]),
                Integer.parseInt(args[5]), Integer.parseInt(args[6]));
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", job.brokers()))) {
            for (int i = 0; i < Peer.WARM_UP_PASSES; i++) read(admin, job, args[2] + "-warm-" + i);
            read(admin, job, args[2]).print();
        }
    }

    private static Peer.Pass read(Admin admin, Job job, String group) throws Exception {
        // These are the settings that Harken gives a group.
        admin.incrementalAlterConfigs(Map.of(new ConfigResource(ConfigResource.Type.GROUP, group),
                List.of(set("share.auto.offset.reset", "earliest"), set("share.isolation.level", "read_committed")))).all().get();

        Map<String, Object> config = new HashMap<>();
        config.put("bootstrap.servers", job.brokers());
        config.put("share.acquire.mode", "record_limit"); // or a member would take a producer's whole batch
        config.put("max.poll.records", RECORD_LOCKS / job.members());
        config.put("fetch.max.wait.ms", 100);
        config.put("receive.buffer.bytes", -1);

        Reading reading = new Reading(job);
        ExecutorService pool = Executors.newFixedThreadPool(job.workers());
        ContainerProperties properties = new ContainerProperties(job.topic());
        properties.setGroupId(group);
        properties.setMicrometerEnabled(false);
        properties.setSyncShareCommits(false);
        properties.setAcknowledgementCommitCallback(reading::confirmed);
        properties.setShareAckMode(ContainerProperties.ShareAckMode.MANUAL);
        properties.setMessageListener((AcknowledgingShareConsumerAwareMessageListener<byte[], byte[]>) (r, ack, consumer) ->
                pool.execute(() -> {
                    reading.handle(r);
                    ack.acknowledge();
                }));
        var container = new ShareKafkaMessageListenerContainer<>(
                new DefaultShareConsumerFactory<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer(), true), properties);
        container.setConcurrency(job.members());
        container.start();
        while (assignedMembers(admin, group) < job.members()) Thread.sleep(100);
        reading.joined.countDown();
        reading.pass.done.await();
        container.stop();
        pool.shutdown();
        return reading.pass;
    }

    private static AlterConfigOp set(String name, String value) {
        return new AlterConfigOp(new ConfigEntry(name, value), AlterConfigOp.OpType.SET);
    }

    private static long assignedMembers(Admin admin, String group) throws Exception {
        try {
            return admin.describeShareGroups(List.of(group)).all().get().get(group).members().stream()
                    .filter(m -> !m.assignment().topicPartitions().isEmpty()).count();
        } catch (ExecutionException e) {
            if (e.getCause() instanceof GroupIdNotFoundException) return 0;
            throw e;
        }
    }
}
