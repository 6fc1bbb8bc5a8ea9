// Queue uses one partition of an embedded broker as a work queue. Three members of a
// share group take its jobs. A slow job holds up no other, and one that keeps failing
// ends in the dead-letter topic.
//
//	go run ./examples/queue
package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/container/franz"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

var files = kafkatest.Values(0, "film.mp4", "cat.png", "dog.png", "empty.png", "fox.png", "owl.png", "yak.png")

func convert(_ context.Context, r *listener.Record) error {
	switch string(r.Value) {
	case "empty.png":
		return errors.New("the file has no pixels")
	case "film.mp4":
		time.Sleep(2 * time.Second)
	default:
		time.Sleep(100 * time.Millisecond)
	}
	fmt.Printf("converted %s, from offset %d\n", r.Value, r.Offset)
	return nil
}

func main() { run(convert) }

func run(handle listener.HandlerFunc) {
	broker, err := kafkatest.Start()
	if err != nil {
		panic(err)
	}
	defer broker.Close()
	broker.CreateTopic("files", 1)
	broker.Produce("files", files...)

	c, err := container.New(container.Config{
		Brokers:     broker.Addrs(),
		Driver:      franz.Driver(),
		GroupType:   container.ShareGroup,
		Group:       "converters",
		Topics:      []string{"files"},
		Concurrency: 3,
		Handler:     handle,
		ErrorHandler: errorhandler.Policy{
			Attempts: 3,
			Recover:  errorhandler.DeadLetter{},
		},
		CreateTopics: true,
	})
	if err != nil {
		panic(err)
	}

	// A service would call c.Run and run on. This one stops when every job is finished.
	stop := broker.Run(c.Run)
	broker.WaitCommit("converters", "files", 0, int64(len(files)))
	stop()

	for _, r := range broker.Read("files-dlt") {
		letter, _ := errorhandler.ReadLetter(r.Headers)
		fmt.Printf("dead letter %s: %s\n", r.Value, letter.ErrorText)
	}
}
