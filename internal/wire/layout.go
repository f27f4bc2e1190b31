package wire

// What the host and the guest agree on beside the channel.

// The user that steps run as, and where they start.
const (
	UserID    = 1000
	UserName  = "sluice"
	UserHome  = "/home/sluice"
	Workspace = "/workspace"
)

// ChannelVariable tells the guest, in its environment, what kind of sandbox it is in.
const ChannelVariable = "SLUICE_CHANNEL"

// The values of ChannelVariable.
const (
	// ChannelSerial is a VM with a virtio serial port.
	ChannelSerial = "serial"
	// ChannelVsock is a VM whose guest listens on VsockPort.
	ChannelVsock = "vsock"
	// ChannelPipes is a container, whose channel is standard input and output.
	ChannelPipes = "pipes"
)

// PassedVariable is set if a container's channel is descriptors 3 and 4 instead.
const PassedVariable = "SLUICE_PASSED"

// VsockPort is a port that only the guest's root can listen on.
const VsockPort = 1

// Paths in a container.
const (
	GuestPath = "/sluice-guest"
	TunPath   = "/dev/net/tun"
	// RunDir is the guest's to write in.
	RunDir = "/run/sluice"
	// ContextDir holds files from the host for the steps to read, and OutputsDir
	// takes a step's outputs. Both are in a VM too.
	ContextDir = RunDir + "/context"
	OutputsDir = RunDir + "/outputs"
	// FeedbackFile, in ContextDir, says why the task was sent back.
	FeedbackFile = "feedback.txt"
)

// CABundle is the trust store.
const CABundle = "/etc/ssl/certs/ca-certificates.crt"

// GuestFiles are the files of the image that the guest writes.
var GuestFiles = []string{"/etc/group", "/etc/hostname", "/etc/hosts", "/etc/machine-id", "/etc/passwd", "/etc/resolv.conf", CABundle}

// MemoryVariable tells the guest of a container how to measure its steps' memory.
// Without it, the host's limit is close enough and the guest does not.
const MemoryVariable = "SLUICE_MEMORY"

// The values of MemoryVariable.
const (
	// MemoryByKernel is for a sandbox with a kernel of its own.
	MemoryByKernel = "kernel"
	// MemoryByProcess adds up processes, and so counts twice what a fork shares.
	MemoryByProcess = "process"
)
