package listenertest_test

import (
	"context"
	"fmt"

	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/listenertest"
)

func ExampleRecorder() {
	handler := listener.HandlerFunc(func(ctx context.Context, r *listener.Record) error {
		if err := listener.Send(ctx, listener.Message{Topic: "audit", Value: r.Value}); err != nil {
			return err
		}
		return r.Ack()
	})

	var rec listenertest.Recorder
	ctx := rec.Context(context.Background())
	err := handler.Handle(ctx, rec.Record(listener.Record{Topic: "orders", Offset: 7, Value: []byte("paid")}))

	fmt.Println(err, rec.Acked()[0].Offset, rec.Sent()[0].Topic)
	// Output: <nil> 7 audit
}
