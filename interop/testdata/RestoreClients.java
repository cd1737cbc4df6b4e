import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

/**
 * Kafka's own clients on a restored topic. The arguments are the servers, the topic, and steps:
 * "group=NAME" reads one record as a member of that group and commits; "producers=N" has N new
 * idempotent producers write to partition 0; "read" reads partition 0 as read_committed, and
 * "all" every partition; "positions=NAME" joins that group and tells where it would go on.
 */
public class RestoreClients {
    static String servers, topic;

    public static void main(String[] args) throws Exception {
        servers = args[0];
        topic = args[1];
        for (String step : Arrays.copyOfRange(args, 2, args.length)) {
            String[] words = step.split("=");
            switch (words[0]) {
                case "group" -> resume(words[1]);
                case "producers" -> produce(Integer.parseInt(words[1]));
                case "positions" -> positions(words[1]);
                case "all" -> readAll();
                default -> read();
            }
        }
    }

    static KafkaConsumer<String, String> consumer(Map<String, Object> more) {
        Map<String, Object> config = new HashMap<>(more);
        config.putAll(Map.of("bootstrap.servers", servers, "isolation.level", "read_committed", "enable.auto.commit", false, "auto.offset.reset", "earliest"));
        return new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    }

    static void resume(String group) {
        try (var consumer = consumer(Map.of("group.id", group, "max.poll.records", 1))) {
            consumer.subscribe(List.of(topic));
            for (long deadline = System.nanoTime() + Duration.ofMinutes(3).toNanos(); System.nanoTime() < deadline; ) {
                for (var record : consumer.poll(Duration.ofMillis(200))) {
                    System.out.println("resumed " + record.offset());
                    consumer.commitSync();
                    return;
                }
            }
            throw new IllegalStateException("the group got no record");
        }
    }

    static void produce(int count) throws Exception {
        for (int i = 0; i < count; i++) {
            Map<String, Object> config = Map.of("bootstrap.servers", servers, "enable.idempotence", true, "acks", "all", "linger.ms", 0);
            try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
                for (int n = 0; n < 3; n++) {
                    String value = "new-" + i + "-" + n;
                    System.out.println("acknowledged " + producer.send(new ProducerRecord<>(topic, 0, value, value)).get().offset() + " " + value);
                }
            }
        }
    }

    static void positions(String group) {
        try (var consumer = consumer(Map.of("group.id", group))) {
            boolean[] assigned = {false};
            consumer.subscribe(List.of(topic), new ConsumerRebalanceListener() {
                public void onPartitionsRevoked(Collection<TopicPartition> partitions) {}

                public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
                    partitions.forEach(p -> System.out.println("position " + p.partition() + " " + consumer.position(p)));
                    assigned[0] = !partitions.isEmpty();
                }
            });
            for (long deadline = System.nanoTime() + Duration.ofMinutes(3).toNanos(); !assigned[0] && System.nanoTime() < deadline; ) {
                consumer.poll(Duration.ofMillis(200));
            }
        }
    }

    static void readAll() {
        try (var consumer = consumer(Map.of("fetch.max.wait.ms", 50))) {
            var partitions = consumer.partitionsFor(topic).stream().map(p -> new TopicPartition(topic, p.partition())).toList();
            consumer.assign(partitions);
            var ends = consumer.endOffsets(partitions);
            long deadline = System.nanoTime() + Duration.ofMinutes(3).toNanos();
            while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p)) && System.nanoTime() < deadline) {
                for (var record : consumer.poll(Duration.ofMillis(200))) {
                    System.out.println("record " + record.partition() + " " + record.offset() + " " + record.timestamp() + " " + record.value());
                }
            }
        }
    }

    static void read() {
        TopicPartition partition = new TopicPartition(topic, 0);
        try (var consumer = consumer(Map.of("fetch.max.wait.ms", 50))) {
            consumer.assign(List.of(partition));
            long end = consumer.endOffsets(List.of(partition)).get(partition), deadline = System.nanoTime() + Duration.ofMinutes(3).toNanos();
            while (consumer.position(partition) < end && System.nanoTime() < deadline) {
                for (var record : consumer.poll(Duration.ofMillis(200))) {
                    System.out.println("read " + record.offset() + " " + record.value());
                }
            }
        }
    }
}
