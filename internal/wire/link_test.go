package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type pipe struct {
	io.Reader
	io.Writer
	io.Closer
}

func noise(seed byte, n int) []byte {
	p := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(p)
	return p
}

// echoAfter starts a guest that echoes every stream, and that reads stale, what
// an earlier host left, before anything else. It returns a new link to it.
func echoAfter(t *testing.T, stale []byte) *Link {
	t.Helper()
	host, guest := net.Pipe()
	go func() {
		_ = Listen(pipe{io.MultiReader(bytes.NewReader(stale), guest), guest, guest}, func(link *Link) {
			go func() {
				for {
					stream, err := link.Accept()
					if err != nil {
						return
					}
					go func() { _, _ = io.Copy(stream, stream) }()
				}
			}()
		})
	}()
	return must(Dial(t.Context(), host))
}

func checkEcho(t *testing.T, link *Link, content []byte) {
	t.Helper()
	stream := must(link.Open())
	defer stream.Close()
	go func() { _, _ = stream.Write(content) }()
	got := make([]byte, len(content))
	if _, err := io.ReadFull(stream, got); err != nil || !bytes.Equal(got, content) {
		t.Fatalf("the echo differs: %v", err)
	}
}

// opening is the head of a yamux frame that starts something.
func opening(kind byte, id, length uint32) []byte {
	head := binary.BigEndian.AppendUint16([]byte{0, kind}, muxSYN)
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(head, id), length)
}

func TestP8HandshakeResynchronisesFromACutAtAnyByte(t *testing.T) {
	hello := appendPacket(nil, packetHello, noise(1, nonceSize))
	// The earlier host's data is full of hellos, and fills the largest packet.
	content := bytes.Repeat(hello, 2*maxPacket/len(hello))
	stale := bytes.NewBuffer(bytes.Clone(hello))
	must((&packetWriter{w: stale}).Write(opening(muxData, 1, uint32(len(content)))))
	must((&packetWriter{w: stale}).Write(content))

	var cuts []int
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 100 {
		cuts = append(cuts, i, maxPacket+i, stale.Len()-i, random.IntN(stale.Len()))
	}
	for _, cut := range cuts {
		link := echoAfter(t, stale.Bytes()[:cut])
		checkEcho(t, link, []byte("in step again"))
		_ = link.Close()
	}
}

func TestUnfinishedPacketIsNotDeliveredWithItsPadding(t *testing.T) {
	packet := appendPacket(nil, packetData, []byte("abcdef"))
	for cut := 1; cut < len(packet); cut++ {
		from := bufio.NewReader(io.MultiReader(bytes.NewReader(packet[:cut]), bytes.NewReader(make([]byte, 64))))
		if kind, content, err := readPacket(from, make([]byte, 1<<16)); kind != 0 || err != nil {
			t.Errorf("cut at %d: kind %d, %q, %v", cut, kind, content, err)
		}
	}
}

func TestContentThatLooksLikeTheChannelIsHarmless(t *testing.T) {
	link := echoAfter(t, nil)
	defer link.Close()
	hello := appendPacket(make([]byte, maxPacket+4), packetHello, noise(1, nonceSize))
	checkEcho(t, link, bytes.Repeat(hello, 20))
	checkEcho(t, link, opening(muxPing, 1, 0))
}

// rawGuest answers the hello with a version, and leaves the rest to the test.
func rawGuest(t *testing.T, version uint16) (*Link, net.Conn, error) {
	t.Helper()
	host, guest := net.Pipe()
	t.Cleanup(func() { _ = guest.Close() })
	go func() {
		_, nonce, _ := readPacket(bufio.NewReader(guest), make([]byte, 1<<16))
		_, _ = guest.Write(binary.BigEndian.AppendUint16(nonce, version))
	}()
	link, err := Dial(t.Context(), host)
	return link, guest, err
}

func TestAnotherVersionIsRefusedWithTheFix(t *testing.T) {
	if _, _, err := rawGuest(t, Version+1); err == nil || !strings.Contains(err.Error(), "from the same build") {
		t.Fatal(err)
	}
}

func TestFramesThatNoGuestSendsEndTheLink(t *testing.T) {
	for name, frames := range map[string][]byte{
		"a ping":            opening(muxPing, 0, 1),
		"an ID of the host": opening(1, 1, 0),
		"garbage":           noise(2, 48),
	} {
		link, guest, _ := rawGuest(t, Version)
		go func() {
			_, _ = guest.Write(append(frames, opening(1, 2, 0)...))
			_, _ = io.Copy(io.Discard, guest)
		}()
		if _, err := link.Accept(); err == nil {
			t.Errorf("the link went on after %s", name)
		}
	}
}

func TestStreamFloodEndsTheLink(t *testing.T) {
	link, guest, _ := rawGuest(t, Version)
	go func() { _, _ = io.Copy(io.Discard, guest) }()
	for n := range uint32(maxStreams + 1) {
		must(guest.Write(opening(1, 2*n+2, 0)))
		if _, err := link.Accept(); (err != nil) != (n == maxStreams) {
			t.Fatalf("stream %d: %v", n+1, err)
		}
	}
	<-link.Done()
}

func TestStreamThatYamuxHasForgottenEndsWithTheLink(t *testing.T) {
	host, guest := net.Pipe()
	links := make(chan *Link, 1)
	go func() { _ = Listen(guest, func(l *Link) { links <- l }) }()
	defer must(Dial(t.Context(), host)).Close()
	link := <-links
	// The guest's side has no screen, so there an ID can be taken twice.
	must((&packetWriter{w: host}).Write(opening(1, 2, 0)))
	forgotten := must(link.Accept())
	must(link.Open())
	_ = link.Close()
	if _, err := forgotten.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
}

func TestNewLinkComesAfterTheOldOneHasEnded(t *testing.T) {
	hello := appendPacket(nil, packetHello, noise(1, nonceSize))
	var links []*Link
	_ = Listen(pipe{bytes.NewReader(bytes.Repeat(hello, 20)), io.Discard, nil}, func(link *Link) {
		if len(links) > 0 && !links[len(links)-1].session.IsClosed() {
			t.Error("the link before is still open")
		}
		links = append(links, link)
	})
	if len(links) != 20 {
		t.Fatalf("%d links", len(links))
	}
}
