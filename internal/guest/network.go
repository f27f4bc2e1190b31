package guest

import (
	"context"
	"fmt"
	"net"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// ownAddress is the sandbox's own. Resolvers give up early on a machine with no
// address but 127.0.0.1.
var ownAddress = madeUp.Addr().Next()

// startNetwork serves DNS, and HTTP at every IPv4 address and port.
func startNetwork(sys system, links *links) (*proxy, error) {
	catch := catchBySteering
	if sys.container {
		catch = catchByTun
	}
	listener, err := catch()
	if err != nil {
		return nil, err
	}
	dns, err := new(net.ListenConfig).ListenPacket(context.Background(), "udp4", dnsAddress+":53")
	if err != nil {
		return nil, err
	}
	p := newProxy(links)
	go p.names.serve(dns)
	go p.serve(listener)
	return p, nil
}

// steeredListener keeps the kernel's program attached while it is in use.
type steeredListener struct {
	net.Listener
	steering link.Link
}

// catchBySteering needs no device but loopback, and a kernel of one's own.
func catchBySteering() (net.Listener, error) {
	if err := routeAllToLoopback(); err != nil {
		return nil, err
	}
	var config net.ListenConfig
	config.SetMultipathTCP(false) // a socket map takes plain TCP only
	listener, err := config.Listen(context.Background(), "tcp4", dnsAddress+":1")
	if err != nil {
		return nil, err
	}
	steering, err := steer(listener.(*net.TCPListener))
	if err != nil {
		return nil, fmt.Errorf("steer connections: %w", err)
	}
	return &steeredListener{Listener: listener, steering: steering}, nil
}

func routeAllToLoopback() error {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	if err := netlink.LinkSetUp(lo); err != nil {
		return err
	}
	if err := netlink.AddrAdd(lo, &netlink.Addr{IPNet: &net.IPNet{IP: ownAddress.AsSlice(), Mask: net.CIDRMask(32, 32)}}); err != nil {
		return err
	}
	return netlink.RouteAdd(&netlink.Route{
		LinkIndex: lo.Attrs().Index,
		Dst:       &net.IPNet{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)},
		Table:     unix.RT_TABLE_LOCAL,
		Type:      unix.RTN_LOCAL,
		Scope:     netlink.SCOPE_HOST,
	})
}

// steer gives the listener every TCP connection to an address outside
// 127.0.0.0/8, whatever its port. The connection keeps the address that was
// dialled, and a step's own servers keep all their ports.
func steer(listener *net.TCPListener) (link.Link, error) {
	sockets, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.SockMap, KeySize: 4, ValueSize: 8, MaxEntries: 1})
	if err != nil {
		return nil, err
	}
	defer sockets.Close()
	raw, err := listener.SyscallConn()
	if err != nil {
		return nil, err
	}
	var putErr error
	if err := raw.Control(func(fd uintptr) { putErr = sockets.Put(uint32(0), uint64(fd)) }); err != nil {
		return nil, err
	}
	if putErr != nil {
		return nil, putErr
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.SkLookup, AttachType: ebpf.AttachSkLookup, License: "Apache-2.0", Instructions: steering(sockets),
	})
	if err != nil {
		return nil, err
	}
	defer program.Close()
	namespace, err := os.Open("/proc/self/ns/net")
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	return link.AttachNetNs(int(namespace.Fd()), program)
}

func steering(sockets *ebpf.Map) asm.Instructions {
	// Offsets in struct bpf_sk_lookup.
	const family, protocol, localIP4 = 8, 12, 40
	const pass = 1
	return asm.Instructions{
		asm.Mov.Reg(asm.R6, asm.R1),
		asm.LoadMem(asm.R2, asm.R6, family, asm.Word),
		asm.JNE.Imm(asm.R2, unix.AF_INET, "out"),
		asm.LoadMem(asm.R2, asm.R6, protocol, asm.Word),
		asm.JNE.Imm(asm.R2, unix.IPPROTO_TCP, "out"),
		asm.LoadMem(asm.R2, asm.R6, localIP4, asm.Word),
		asm.And.Imm(asm.R2, 0xff), // the first octet, on a little-endian machine
		asm.JEq.Imm(asm.R2, 127, "out"),

		asm.StoreImm(asm.RFP, -4, 0, asm.Word),
		asm.LoadMapPtr(asm.R1, sockets.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, -4),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, "out"),

		asm.Mov.Reg(asm.R7, asm.R0),
		asm.Mov.Reg(asm.R1, asm.R6),
		asm.Mov.Reg(asm.R2, asm.R7),
		asm.Mov.Imm(asm.R3, 0),
		asm.FnSkAssign.Call(),
		asm.Mov.Reg(asm.R1, asm.R7),
		asm.FnSkRelease.Call(),

		asm.Mov.Imm(asm.R0, pass).WithSymbol("out"),
		asm.Return(),
	}
}
