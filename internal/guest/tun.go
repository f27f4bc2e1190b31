package guest

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/wire"
)

// standIns is where each dialled address and port gets an address to stand for it.
var standIns = netip.MustParsePrefix("100.64.0.0/10")

// reflector catches every TCP connection in a container, where no program can be
// put into the kernel. The default route leads to a tun device that ends in this
// process. Each packet is sent back in with its addresses turned round: a client's
// to the proxy's port, as if from a stand-in, and the proxy's to the client, as if
// from what it dialled.
type reflector struct {
	net.Listener
	proxy netip.AddrPort

	mu       sync.Mutex
	last     netip.Addr
	standIns map[netip.AddrPort]netip.Addr
	dialled  map[netip.Addr]netip.AddrPort
}

func newReflector(proxy netip.AddrPort) *reflector {
	return &reflector{proxy: proxy, last: standIns.Addr(), standIns: map[netip.AddrPort]netip.Addr{}, dialled: map[netip.Addr]netip.AddrPort{}}
}

func catchByTun() (net.Listener, error) {
	tun, err := openTun()
	if err != nil {
		return nil, fmt.Errorf("make the tun device: %w", err)
	}
	r := newReflector(netip.AddrPortFrom(ownAddress, 1))
	if r.Listener, err = new(net.ListenConfig).Listen(context.Background(), "tcp4", r.proxy.String()); err != nil {
		return nil, err
	}
	go func() {
		for packet := make([]byte, 1<<16); ; {
			n, err := tun.Read(packet)
			if err != nil {
				return
			}
			if r.reflect(packet[:n]) {
				_, _ = tun.Write(packet[:n]) // TCP sends it again
			}
		}
	}()
	return r, nil
}

func openTun() (*os.File, error) {
	const name = "sluice"
	fd, err := unix.Open(wire.TunPath, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	request, err := unix.NewIfreq(name)
	if err != nil {
		return nil, err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return nil, err
	}
	device, err := netlink.LinkByName(name)
	if err != nil {
		return nil, err
	}
	// gVisor refuses these three. Its devices are up as they are made, and it
	// takes the route from the address's prefix.
	_ = netlink.LinkSetMTU(device, 65000)
	_ = netlink.LinkSetUp(device)
	all := net.CIDRMask(0, 32)
	if err := netlink.AddrAdd(device, &netlink.Addr{IPNet: &net.IPNet{IP: ownAddress.AsSlice(), Mask: all}, Broadcast: net.IPv4zero.To4()}); err != nil {
		return nil, err
	}
	err = netlink.RouteAdd(&netlink.Route{LinkIndex: device.Attrs().Index, Dst: &net.IPNet{IP: net.IPv4zero.To4(), Mask: all}, Scope: netlink.SCOPE_LINK})
	if err != nil && !errors.Is(err, unix.EOPNOTSUPP) && !errors.Is(err, unix.EEXIST) {
		return nil, err
	}
	return polled(fd, name), nil
}

// reflect rewrites a packet in place, and reports whether it is one to send back.
func (r *reflector) reflect(packet []byte) bool {
	const minIP, minTCP = 20, 20
	if len(packet) < minIP || packet[0]>>4 != 4 || packet[9] != unix.IPPROTO_TCP || len(packet) < int(packet[0]&15)*4+minTCP {
		return false
	}
	segment := packet[int(packet[0]&15)*4:]
	ipSum, addresses, ports, tcpSum := packet[10:12], packet[12:20], segment[:4], segment[16:18]
	from := netip.AddrPortFrom(netip.AddrFrom4([4]byte(addresses)), binary.BigEndian.Uint16(ports))
	to := netip.AddrPortFrom(netip.AddrFrom4([4]byte(addresses[4:])), binary.BigEndian.Uint16(ports[2:]))
	from, to, ok := r.turn(from, to)
	if !ok {
		return false
	}
	turned := append(from.Addr().AsSlice(), to.Addr().AsSlice()...)
	adjust(ipSum, addresses, turned)
	adjust(tcpSum, addresses, turned)
	copy(addresses, turned)
	turned = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, from.Port()), to.Port())
	adjust(tcpSum, ports, turned)
	copy(ports, turned)
	return true
}

func (r *reflector) turn(from, to netip.AddrPort) (newFrom, newTo netip.AddrPort, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if from == r.proxy {
		dialled, ok := r.dialled[to.Addr()]
		return dialled, netip.AddrPortFrom(r.proxy.Addr(), to.Port()), ok
	}
	standIn, ok := r.standIns[to]
	if !ok && standIns.Contains(r.last.Next()) {
		r.last = r.last.Next()
		standIn, ok, r.standIns[to], r.dialled[r.last] = r.last, true, r.last, to
	}
	return netip.AddrPortFrom(standIn, from.Port()), r.proxy, ok
}

// adjust corrects an internet checksum for changed bytes, as in RFC 1624.
func adjust(checksum, before, after []byte) {
	sum := uint32(^binary.BigEndian.Uint16(checksum))
	for i := 0; i < len(before); i += 2 {
		sum += uint32(^binary.BigEndian.Uint16(before[i:])) + uint32(binary.BigEndian.Uint16(after[i:]))
	}
	for sum > 0xffff {
		sum = sum&0xffff + sum>>16
	}
	binary.BigEndian.PutUint16(checksum, ^uint16(sum))
}

// Accept gives each connection the local address that its client dialled.
func (r *reflector) Accept() (net.Conn, error) {
	conn, err := r.Listener.Accept()
	if err != nil {
		return nil, err
	}
	tcp := conn.(*net.TCPConn)
	r.mu.Lock()
	defer r.mu.Unlock()
	return reflected{tcp, net.TCPAddrFromAddrPort(r.dialled[tcp.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()])}, nil
}

type reflected struct {
	*net.TCPConn
	dialled net.Addr
}

func (c reflected) LocalAddr() net.Addr { return c.dialled }
