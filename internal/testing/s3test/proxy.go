package s3test

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/minio/minio-go/v7/pkg/signer"
)

// A Proxy stands between the library and the server, to count requests and to make them fail.
type Proxy struct {
	URL string

	mu     sync.Mutex
	fault  Fault
	counts map[string]int
}

// A Fault handles a request in the server's place. Calls are concurrent.
type Fault func(*Exchange)

// An Exchange is a request on its way through a Proxy.
type Exchange struct {
	*http.Request
	Reply http.ResponseWriter
}

var upstream = &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64}

// NewProxy starts a proxy that the nodes of a job can reach too, and makes it the endpoint until the test ends.
func NewProxy(t testing.TB) *Proxy {
	t.Helper()
	Need(t)
	server, err := url.Parse(Endpoint)
	check(t, err)
	listener, err := net.Listen("tcp", server.Hostname()+":0")
	check(t, err)
	p := &Proxy{URL: "http://" + listener.Addr().String(), fault: Pass, counts: map[string]int{}}
	front := &http.Server{Handler: p}
	go func() { _ = front.Serve(listener) }() // It always ends with an error.
	t.Cleanup(func() { check(t, front.Close()) })
	t.Setenv("AWS_ENDPOINT_URL", p.URL)
	return p
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &Exchange{r, w}
	p.mu.Lock()
	p.counts[x.Kind()]++
	fault := p.fault
	p.mu.Unlock()
	fault(x)
}

// Set lets a fault handle all further requests.
func (p *Proxy) Set(fault Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = fault
}

// Counts returns the number of requests of each kind since the last call.
func (p *Proxy) Counts() map[string]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer clear(p.counts)
	return maps.Clone(p.counts)
}

// Kind is one of get, range, head, list, put, delete, begin, part, complete, abort and uploads.
func (x *Exchange) Kind() string {
	switch query := x.URL.Query(); {
	case query.Has("uploadId"):
		return map[string]string{http.MethodPut: "part", http.MethodPost: "complete", http.MethodDelete: "abort"}[x.Method]
	case query.Has("uploads"):
		return map[string]string{http.MethodPost: "begin", http.MethodGet: "uploads"}[x.Method]
	case query.Has("list-type"):
		return "list"
	case x.Header.Get("Range") != "":
		return "range"
	}
	return strings.ToLower(x.Method)
}

func (x *Exchange) String() string {
	return x.Kind() + " " + x.URL.Path + x.URL.Query().Get("prefix") + " " + x.URL.Query().Get("partNumber")
}

// forward returns the server's reply and its body. Without one, it resets the connection.
func (x *Exchange) forward() (*http.Response, []byte) {
	r := x.Clone(ctx) // The server goes on when the client has gone.
	r.RequestURI, r.URL.Scheme, r.URL.Host = "", "http", strings.TrimPrefix(Endpoint, "http://")
	reply, err := upstream.RoundTrip(r)
	if err != nil {
		Reset(x)
	}
	defer func() { _ = reply.Body.Close() }()
	var body bytes.Buffer
	body.Grow(int(max(reply.ContentLength, 0)) + bytes.MinRead)
	if _, err := body.ReadFrom(reply.Body); err != nil {
		Reset(x)
	}
	return reply, body.Bytes()
}

func (x *Exchange) answer(reply *http.Response, body []byte) {
	maps.Copy(x.Reply.Header(), reply.Header)
	x.Reply.WriteHeader(reply.StatusCode)
	_, _ = x.Reply.Write(body) // The client may have gone.
}

// Pass is no fault.
func Pass(x *Exchange) { x.answer(x.forward()) }

// Refuse answers with an error of the protocol.
func Refuse(status int, code, message string) Fault {
	return func(x *Exchange) {
		x.Reply.WriteHeader(status)
		_, _ = fmt.Fprintf(x.Reply, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
	}
}

// Reset breaks the connection before the server sees the request. It does not return.
func Reset(x *Exchange) {
	if conn, _, err := http.NewResponseController(x.Reply).Hijack(); err == nil {
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // Otherwise it ends as if all was well.
		}
		_ = conn.Close()
	}
	panic(http.ErrAbortHandler)
}

// CutRequest breaks both connections once the server has half of the request's body.
func CutRequest(x *Exchange) {
	if x.ContentLength > 0 {
		x.Body = io.NopCloser(io.LimitReader(x.Body, x.ContentLength/2))
		x.forward()
	}
	Reset(x)
}

// CutReply breaks the connection once the client has half of the reply's body.
func CutReply(x *Exchange) {
	if reply, body := x.forward(); len(body) > 0 {
		x.answer(reply, body[:len(body)/2])
		_ = http.NewResponseController(x.Reply).Flush() // The client may have gone.
	}
	panic(http.ErrAbortHandler) // A reset could overtake the data.
}

// LoseReply breaks the connection after the server has acted.
func LoseReply(x *Exchange) {
	x.forward()
	Reset(x)
}

// Silence takes the request, and says nothing for as long as the client waits.
func Silence(x *Exchange) {
	_, _ = io.Copy(io.Discard, x.Body) // Only then is the client's end noticed.
	<-x.Context().Done()
	Reset(x)
}

// Ignore makes the server one that does not know a header.
func Ignore(header string) Fault {
	return func(x *Exchange) {
		x.Header.Del(header)
		x.Header.Del("Authorization")
		creds, _ := options.Creds.GetWithContext(nil) // They are static.
		x.Request = signer.SignV4(*x.Request, creds.AccessKeyID, creds.SecretAccessKey, "", options.Region)
		Pass(x)
	}
}
