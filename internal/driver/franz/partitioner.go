package franz

import (
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A partitioner returns which of n partitions a key belongs to, or false if any will do.
type partitioner func(key []byte, n int) (int, bool)

// javaPartitioner keeps no state for a record that has a key.
var javaPartitioner = kgo.StickyKeyPartitioner(nil).ForTopic("")

var hashers = map[string]kgo.PartitionerHasher{
	"murmur2": func(key []byte, n int) int {
		if key == nil {
			key = []byte{}
		}
		return javaPartitioner.Partition(&kgo.Record{Key: key}, n)
	},
	"consistent": func(key []byte, n int) int { return int(crc32.ChecksumIEEE(key) % uint32(n)) },
	"fnv1a": kgo.SaramaCompatHasher(func(key []byte) uint32 {
		h := fnv.New32a()
		_, _ = h.Write(key) // it never fails
		return h.Sum32()
	}),
}

// partitionerNamed returns the partitioner that librdkafka has under that name.
func partitionerNamed(name string) (partitioner, error) {
	if name == "random" {
		return func([]byte, int) (int, bool) { return 0, false }, nil
	}
	hashName, spreadsKeyless := strings.CutSuffix(name, "_random")
	hash, ok := hashers[hashName]
	if !ok {
		return nil, fmt.Errorf("property %q: %q is not one of its values; use murmur2_random, murmur2, "+
			"consistent_random, consistent, fnv1a_random, fnv1a or random", "partitioner", name)
	}
	return func(key []byte, n int) (int, bool) {
		keyless := key == nil || len(key) == 0 && hashName == "consistent"
		if keyless && spreadsKeyless {
			return 0, false
		}
		return hash(key, n), true
	}, nil
}
