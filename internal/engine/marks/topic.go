package marks

import (
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
)

// A Topic tells a topic from an earlier one of the same name. The zero Topic is
// one whose id is not known.
//
// Kafka stores a commit under the topic's name, so one that arrives late can land
// on a topic that has been deleted and created again. The Topic in its metadata
// keeps the next reader from starting there.
type Topic struct {
	// Cluster is the CRC-32 (IEEE) of the cluster's id, in 8 hexadecimal digits.
	Cluster string
	// ID is the topic's id as Kafka's tools print it, in 22 characters.
	ID string
}

const (
	clusterLen = 8
	idLen      = 22
)

// NewTopic returns the Topic for a cluster's id and a topic's, which may be "".
func NewTopic(clusterID, topicID string) Topic {
	if topicID == "" {
		return Topic{}
	}
	return Topic{fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(clusterID))), topicID}
}

// Replaces reports whether t has taken the name of earlier. A topic on another
// cluster has not: a mirror gives it a new id, and copies commits on purpose.
func (t Topic) Replaces(earlier Topic) bool {
	return t.ID != "" && earlier.ID != "" && t.ID != earlier.ID && t.Cluster == earlier.Cluster
}

// TopicOf returns the topic that metadata names, if it was written for the offset base.
func TopicOf(base int64, metadata string) Topic {
	rest, ok := strings.CutPrefix(metadata, "harken:2:"+strconv.FormatInt(base, 10)+":")
	fields := strings.SplitN(rest, ":", 3)
	if !ok || len(fields) != 3 || len(fields[0]) != clusterLen || len(fields[1]) != idLen {
		return Topic{}
	}
	return Topic{fields[0], fields[1]}
}

func (t Topic) header(base int64) string {
	if t.ID == "" {
		return "harken:1:" + strconv.FormatInt(base, 10) + ":"
	}
	return "harken:2:" + strconv.FormatInt(base, 10) + ":" + t.Cluster + ":" + t.ID + ":"
}
