package member

import (
	"bytes"
	"context"
	"errors"
	"sync"

	"github.com/harken/harken/internal/delivery"
)

var errCallOver = errors.New("listener: Send came after its handler had returned, too late to join the transaction; send before returning")

// heldSends collects what one call sends, for the transaction that will commit its offsets.
type heldSends struct {
	mu     sync.Mutex
	sends  []delivery.Outgoing
	closed bool
}

func (h *heldSends) Send(_ context.Context, ms []delivery.Outgoing) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return errCallOver
	}
	for _, m := range ms { // the handler may reuse its buffers once Send returns
		m.Key, m.Value = bytes.Clone(m.Key), bytes.Clone(m.Value)
		for i := range m.Headers {
			m.Headers[i].Value = bytes.Clone(m.Headers[i].Value)
		}
		h.sends = append(h.sends, m)
	}
	return nil
}

func (h *heldSends) close() []delivery.Outgoing {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	return h.sends
}
