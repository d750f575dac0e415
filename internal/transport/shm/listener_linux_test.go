//go:build !portable

package shm

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/testing/need"
	"github.com/braid-collectives/braid/internal/testing/transcript"
	"github.com/braid-collectives/braid/wire"
)

func attach(ctx context.Context, d *Listener, rank, size int, owner wire.Nonce) error {
	e, err := d.Attach(ctx, Config{Epoch: 1, Rank: rank, Size: size, Owner: owner, Kernels: kernel.Best()})
	if err == nil {
		e.Close()
	}
	return err
}

func TestAttachWaitsForTheOwnerAndSaysWhyNot(t *testing.T) {
	owner, other := openListener(t, new(transcript.Buffer)), openListener(t, new(transcript.Buffer))
	soon, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	require.Error(t, attach(soon, other, 1, 2, owner.nonce))
	require.ErrorContains(t, attach(t.Context(), other, 1, 2, owner.nonce+1), "rank 0: it does not use shared memory")
	require.ErrorContains(t, attach(t.Context(), owner, 0, MaxRanks+1, 0), "257 ranks are more than")

	early := make(chan error)
	go func() { early <- attach(t.Context(), other, 1, 2, owner.nonce) }()
	require.NoError(t, attach(t.Context(), owner, 0, 2, 0))
	require.NoError(t, <-early)
	require.ErrorContains(t, attach(t.Context(), other, 1, 3, owner.nonce), "wrong size")
	require.ErrorIs(t, unix.Ftruncate(owner.segments[1].fd, 0), unix.EPERM)
	owner.Withdraw(1)
	require.ErrorContains(t, attach(t.Context(), other, 1, 2, owner.nonce), "let go of its memory")

	owner.offer(1, offer{none, unix.ENOMEM})
	owner.Withdraw(1)
	require.ErrorContains(t, attach(t.Context(), other, 1, 2, owner.nonce), "rank 0: cannot allocate memory")
}

// sendRaw sends a Listener any bytes, and returns how many descriptors came back.
func sendRaw(nonce wire.Nonce, message []byte) int {
	c, err := net.DialUnix("unixpacket", nil, addressOf(nonce))
	if err != nil {
		return 0
	}
	defer func() { _ = c.Close() }()
	_, _ = c.Write(message)
	_ = c.CloseWrite()
	answer, control := make([]byte, maxAnswer), make([]byte, 64)
	_, controlLen, _, _, _ := c.ReadMsgUnix(answer, control)
	fds := descriptorsIn(control[:controlLen])
	closeAll(fds...)
	return len(fds)
}

func soundRequest() []byte {
	message, _ := binary.Append(nil, binary.LittleEndian, request{layoutVersion, wantSegment, 1})
	return message
}

func offering(t testing.TB) *Listener {
	d := openListener(t, new(transcript.Buffer))
	require.NoError(t, attach(t.Context(), d, 0, 2, 0))
	t.Cleanup(func() { d.Withdraw(1) })
	return d
}

func FuzzListener(f *testing.F) {
	d, sound := offering(f), soundRequest()
	for _, seed := range [][]byte{sound, sound[:5], {}, append([]byte{9}, sound[1:]...)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		fds := sendRaw(d.nonce, message)
		require.Equal(t, len(message) >= len(sound) && string(message[:len(sound)]) == string(sound), fds == 1)
	})
}

const asStranger = "SHM_TEST_STRANGER"

// visitAsStranger is the child process of TestOtherUsersGetNothing.
func visitAsStranger() {
	nonce, err := strconv.ParseUint(os.Getenv(asStranger), 10, 64)
	if err != nil {
		return
	}
	before := sendRaw(wire.Nonce(nonce), soundRequest())
	if err := unix.Setuid(65534); err != nil {
		panic(err)
	}
	after := sendRaw(wire.Nonce(nonce), soundRequest())
	_, err = fetch(context.Background(), wire.Nonce(nonce), request{Want: wantSegment, Key: 1}, 1)
	fmt.Print(before, after, err)
	os.Exit(0)
}

func TestOtherUsersGetNothing(t *testing.T) {
	need.Root(t)
	child := exec.Command("/proc/self/exe")
	child.Env = append(os.Environ(), fmt.Sprint(asStranger, "=", uint64(offering(t).nonce)))
	out, err := child.Output()
	require.NoError(t, err)
	require.Equal(t, "1 0 it belongs to another user", string(out))
}

func TestReasonOutlivesTheWithdrawalOfOtherEpochs(t *testing.T) {
	owner, other := openListener(t, new(transcript.Buffer)), openListener(t, new(transcript.Buffer))
	withdraw := func(epoch wire.Epoch) {
		owner.offer(epoch, offer{none, unix.ENOMEM})
		owner.Withdraw(epoch)
	}
	withdraw(1)
	withdraw(2)
	soon, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	require.ErrorContains(t, attach(soon, other, 1, 2, owner.nonce), "rank 0: cannot allocate memory")

	for epoch := range wire.Epoch(1000) {
		withdraw(3 + epoch)
	}
	require.Less(t, len(owner.segments), 100)
}
