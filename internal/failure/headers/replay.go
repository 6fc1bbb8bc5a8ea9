package headers

// Replay returns the headers with which a dead letter goes back to topic: the
// user's own, and a mark for the group in which it failed. Without a group
// there is no mark, and every group handles the record. hs is not changed.
func Replay[H Like](hs []H, topic, group string) []H {
	out := make([]H, 0, len(hs)+2)
	for _, h := range hs {
		if !ours(Header(h).Key) {
			out = append(out, h)
		}
	}
	if group == "" {
		return out
	}
	return append(out,
		H(Header{Key: replayGroupKey, Value: []byte(group)}),
		H(Header{Key: replayTopicKey, Value: []byte(topic)}))
}

// ReplayedForOther reports whether a record read from topic was replayed there
// for another group. A mark that names another topic was only copied along by
// some handler, and does not count. It does not allocate.
func ReplayedForOther[H Like](hs []H, topic, group string) bool {
	marked := last(hs, replayGroupKey)
	return len(marked) > 0 && string(marked) != group && string(last(hs, replayTopicKey)) == topic
}
