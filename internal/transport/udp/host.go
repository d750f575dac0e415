package udp

import (
	"crypto/rand"
	"errors"
	"hash/fnv"
	"net"
	"os"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Machines restored from one snapshot agree in all that the kernel knew by then, so only a number drawn later
// tells them apart. The first process on a loopback interface draws it, and each that uses it keeps a socket
// with the number in its name. Abstract sockets belong to a network namespace, and any user can list them.
const (
	tokenPrefix   = "@braid/host/"
	tokenLock     = "@braid/host-lock"
	tokenPatience = 5 * time.Second // with a process that is stopped while it has the lock
)

var tokenName = regexp.MustCompile(" " + tokenPrefix + "([A-Z2-7]+)/")

var host struct {
	sync.Mutex
	holds  int
	id     uint64
	socket *net.UnixConn
}

// HoldHostID settles the HostID, and keeps it from changing until release is called.
func HoldHostID() (release func()) {
	host.Lock()
	defer host.Unlock()
	if host.holds == 0 {
		var token string
		token, host.socket = takeToken()
		host.id = hostID(token)
	}
	host.holds++
	return sync.OnceFunc(func() {
		host.Lock()
		defer host.Unlock()
		host.holds--
		if host.holds == 0 && host.socket != nil {
			_ = host.socket.Close()
		}
	})
}

// HostID is the same for processes that share a loopback interface and hold it at once, and for no others.
// Without a hold it may be that of a clone of this machine too.
func HostID() uint64 {
	host.Lock()
	defer host.Unlock()
	if host.holds == 0 {
		return hostID("")
	}
	return host.id
}

// hostID takes a hardware address in place of the token where sockets cannot be listed.
func hostID(token string) uint64 {
	h := fnv.New64a()
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		name, _ := os.Hostname()
		boot = []byte(name)
	}
	namespace, _ := os.Readlink("/proc/self/ns/net")
	h.Write(append(boot, namespace+token...))
	if token == "" {
		h.Write(firstHardwareAddress())
	}
	return h.Sum64()
}

func firstHardwareAddress() net.HardwareAddr {
	links, _ := net.Interfaces()
	links = slices.DeleteFunc(links, func(l net.Interface) bool { return len(l.HardwareAddr) == 0 })
	if len(links) == 0 {
		return nil
	}
	return slices.MinFunc(links, func(a, b net.Interface) int { return a.Index - b.Index }).HardwareAddr
}

// takeToken returns the token in use, or a new one, with the socket that shows it. The token is empty if other
// processes could not learn it.
func takeToken() (string, *net.UnixConn) {
	lock, err := bindAbstract(tokenLock)
	for began := time.Now(); errors.Is(err, syscall.EADDRINUSE) && time.Since(began) < tokenPatience; {
		time.Sleep(time.Millisecond)
		lock, err = bindAbstract(tokenLock)
	}
	if err == nil {
		defer func() { _ = lock.Close() }()
	}
	if token := listedToken(); token != "" {
		socket, _ := bindAbstract(tokenPrefix + token + "/" + rand.Text())
		return token, socket
	}
	socket, _ := bindAbstract(tokenPrefix + rand.Text() + "/")
	return listedToken(), socket
}

func listedToken() (lowest string) {
	list, _ := os.ReadFile("/proc/self/net/unix")
	for _, match := range tokenName.FindAllSubmatch(list, -1) {
		if token := string(match[1]); lowest == "" || token < lowest {
			lowest = token
		}
	}
	return lowest
}

func bindAbstract(name string) (*net.UnixConn, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.ErrUnsupported
	}
	return net.ListenUnixgram("unixgram", &net.UnixAddr{Net: "unixgram", Name: name})
}
