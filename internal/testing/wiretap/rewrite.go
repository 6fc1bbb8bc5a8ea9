package wiretap

import (
	"errors"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// rewrite returns the answer that the client is to see in place of the broker's.
func (p *Proxy) rewrite(req *request, frame []byte) ([]byte, error) {
	if req.msg == nil {
		return frame, nil
	}
	switch req.key {
	case kmsg.ApiVersions:
		// A refusal comes in version 0, whatever was asked, and the client asks again.
		resp, err := req.decodeAnswer(frame)
		if v, ok := resp.(*kmsg.ApiVersionsResponse); ok && err == nil && v.ErrorCode == 0 {
			limitVersions(v)
			return req.encodeAnswer(v), nil
		}
	case kmsg.Metadata, kmsg.FindCoordinator, kmsg.DescribeCluster, kmsg.Fetch:
		// Decoding a fetch does not copy its records, and few name a broker.
		resp, err := req.decodeAnswer(frame)
		if err != nil {
			return nil, err
		}
		if changed, err := p.readdress(resp); changed {
			return req.encodeAnswer(resp), err
		}
	}
	return frame, nil
}

// lastWithNames is the last version in which a request names topics rather than
// giving their ids. Faults and the commit log go by name.
var lastWithNames = map[kmsg.Key]int16{kmsg.Produce: 12, kmsg.OffsetCommit: 9, kmsg.TxnOffsetCommit: 5}

// limitVersions offers the client only what the proxy can follow. Client
// telemetry is left out too: librdkafka logs kfake's answers to it as errors.
func limitVersions(resp *kmsg.ApiVersionsResponse) {
	resp.ApiKeys = slices.DeleteFunc(resp.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool {
		switch kmsg.Key(k.ApiKey) {
		case kmsg.GetTelemetrySubscriptions, kmsg.PushTelemetry:
			return true
		}
		return kmsg.RequestForKey(k.ApiKey) == nil
	})
	for i := range resp.ApiKeys {
		k := &resp.ApiKeys[i]
		k.MaxVersion = min(k.MaxVersion, kmsg.RequestForKey(k.ApiKey).MaxVersion())
		if last, ok := lastWithNames[kmsg.Key(k.ApiKey)]; ok {
			k.MaxVersion = min(k.MaxVersion, last)
		}
	}
}

// readdress replaces every broker address in resp with the proxy's.
func (p *Proxy) readdress(resp kmsg.Response) (changed bool, err error) {
	swap := func(host *string, port *int32) {
		if *host == "" || *port <= 0 { // an answer with an error
			return
		}
		changed = true
		addr, routeErr := p.route(net.JoinHostPort(*host, strconv.Itoa(int(*port))))
		if routeErr != nil {
			err = errors.Join(err, routeErr)
			return
		}
		*host, *port = loopback, int32(addr.Port)
	}
	switch r := resp.(type) {
	case *kmsg.MetadataResponse:
		for i := range r.Brokers {
			swap(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.DescribeClusterResponse:
		for i := range r.Brokers {
			swap(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.FetchResponse:
		for i := range r.Brokers {
			swap(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.ProduceResponse:
		for i := range r.Brokers {
			swap(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.ShareFetchResponse:
		for i := range r.NodeEndpoints {
			swap(&r.NodeEndpoints[i].Host, &r.NodeEndpoints[i].Port)
		}
	case *kmsg.ShareAcknowledgeResponse:
		for i := range r.NodeEndpoints {
			swap(&r.NodeEndpoints[i].Host, &r.NodeEndpoints[i].Port)
		}
	case *kmsg.FindCoordinatorResponse:
		swap(&r.Host, &r.Port)
		for i := range r.Coordinators {
			swap(&r.Coordinators[i].Host, &r.Coordinators[i].Port)
		}
	}
	return changed, err
}
