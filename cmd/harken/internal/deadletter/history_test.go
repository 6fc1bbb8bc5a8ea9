package deadletter_test

import (
	"testing"

	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/internal/driver"
)

func FuzzOnlyProgressIsTakenIn(f *testing.F) {
	for _, id := range []driver.TopicID{{}, {1}, {2}} {
		_, metadata, _ := deadletter.Journal{}.Entry(deadletter.Filter{Error: "a:b"}, id)
		f.Add(metadata)
	}
	f.Add("harken:2:7:q1Xb0cT4R9mZ-3kPwLh_Ag:")
	f.Fuzz(func(t *testing.T, metadata string) {
		h := deadletter.History{TopicID: driver.TopicID{1}}
		err := h.Add(driver.Offset{Offset: 1, Metadata: metadata})
		if err == nil && !deadletter.IsProgress(metadata) || err != nil && h.Covers(deadletter.Letter{}) {
			t.Errorf("%q was taken in, with the error %v", metadata, err)
		}
	})
}
